"""Made `stored/` with the code of commit feba813, and runs on no other. Never make it again.

    python -m tests.release.make_stored

The files are what commands left in /tmp/greenroom-release, unedited. Pictures and reports are left
out, and the host is called "workstation". The JSON files beside them hold what the release read
from them, and the surface that it documented.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from unittest.mock import patch

from greenroom.checkpoints.store import CheckpointStore
from tests.release import peers, readings
from tests.release.make_surface import config_choices, python_names
from tests.release.readings import STORED, command
from tests.running import ROOT, wait_for

WORK = Path("/tmp/greenroom-release")
SMALL = ["cluster=inline", "wandb.mode=disabled", "eval={every:null,episodes:2,video:false}"]
NETWORK = "policy.hidden=[4]"
PPO = ["rollout={envs:2,shard_size:1,steps:40}", "learner={minibatch_size:40,epochs:2,lr:0.02}"]
BC = ["learner=bc", "total_updates=8", "learner={batch_size:8,lr:0.02,validation_steps:8}"]
SAC = ["learner=sac", "learner={batch_size:8,critic_hidden:[4],lr:0.01}", NETWORK]
SAC += ["replay.tables.transitions={min_steps:8,samples_per_insert:2}"]
ONE_ROUND = [*PPO, "total_steps=80"]
CLONE = ["robot=so101_reach", *BC, "data={paths:[datasets/recorded],validation_share:0}"]
ACT = "chunk_size:3,n_action_steps:3,dim_model:4,n_heads:1,dim_feedforward:4,latent_dim:2"
DIFFUSION = "horizon:8,n_action_steps:4,down_dims:[8],kernel_size:1"
DIFFUSION += ",diffusion_step_embed_dim:4,num_inference_steps:2"
LEFT = "tasks.train=[{id:left,params:{goal:[0.2,0.15,0.1]}}]"

POLICIES = {
    "mlp": ["robot=so101_reach", NETWORK, *ONE_ROUND],
    "discrete": ["+exp=cartpole", NETWORK, *ONE_ROUND],
    "cnn": ["+exp=pixel_reach", "policy={hidden:[4],channels:[2],image_features:4}", *ONE_ROUND],
    "history_and_chunk": [*CLONE, "policy={hidden:[4],history:2,chunk:3}"],
    "squashed_with_focus": [
        *("robot=so101_reach", *SAC, "policy.focus=['way.*']"),
        *("rollout={envs:1,shard_size:1,steps:20}", "total_steps=40"),
    ],
    "task_conditioned": ["robot=so101_reach", NETWORK, LEFT, "tasks.condition=id", *ONE_ROUND],
    "act": [*CLONE, "policy=act", f"policy.options={{{ACT}}}"],
    "diffusion": [*CLONE, "policy=diffusion", f"policy.options={{{DIFFUSION}}}"],
    "residual": [
        *("robot=so101_reach", "init_from=policies/act", *ONE_ROUND),
        "learner={residual_hidden:[4],critic_warmup_rounds:0}",
    ],
}
# Each is stopped in the middle of its episodes.
RUNS = {
    "ppo_reach": ["robot=so101_reach", NETWORK, *PPO, "total_steps=480", "checkpoint.every=160"],
    "sac_lift": [
        *("robot=so101_lift", *SAC, "rollout={envs:1,shard_size:1,steps:20}"),
        *("total_steps=160", "checkpoint.every=60"),
    ],
    "few_shot_with_stages": [
        *("+exp=so101_few_shot", *BC, "total_updates=24", "checkpoint.every=8"),
        *("replay.updates_per_round=4", "stages.demonstrations.episodes=2"),
        "tasks={shots:1,keyframes:2,sampler:{train:2,test:1}}",
        "policy={hidden:[4],context_hidden:[4],context_features:2}",
    ],
}
REAL = ["robot=so101_real", "robot.time_limit=10", *SAC, "total_steps=30"]
REAL += ["rollout={envs:1,shard_size:1,steps:10}"]
REAL += ["eval={robot:{_target_:robots.so101.reach.Reach},robot_episodes:0}"]


def attach(*words):
    """In a process that knows the tests' camera."""
    program = "import tests.hardware.plugins, launch; launch.main()"
    words = ["attach", "robot=so101_real", "robot.time_limit=10", *peers.PATIENT, *words]
    subprocess.run([sys.executable, "-c", program, *words], stdin=subprocess.DEVNULL, check=True)


def make_simulated():
    expert = ["robot=so101_reach", "expert=so101_reach", "cluster=inline", "noise=0.1"]
    command("record", *expert, LEFT, "episodes=2", "output=datasets/recorded")
    for name, words in POLICIES.items():
        command(*words, *SMALL, "continual.episodes=0", f"run_dir=policies/{name}")
    save = CheckpointStore.save

    def save_and_interrupt(*arguments):
        save(*arguments)
        signal.raise_signal(signal.SIGINT)

    for name, words in RUNS.items():
        with patch.object(CheckpointStore, "save", save_and_interrupt):
            command(*words, *SMALL, "checkpoint.keep=1", f"run_dir=runs/{name}", status=130)


def make_on_the_arm():
    port = peers.free_port()

    def attach_and_interrupt():
        wait_for(lambda: peers.is_open(port))
        link = [f"link.address=127.0.0.1:{port}", "link.timeout=90"]
        attach(*arm, *link, "episodes=2", "episodes_dir=journals/linked")
        time.sleep(2)
        os.kill(os.getpid(), signal.SIGINT)

    with peers.virtual_arm(WORK / "arm") as arm:
        threading.Thread(target=attach_and_interrupt).start()
        command(*REAL, *SMALL, f"link.port={port}", "run_dir=runs/real", status=130)
        camera = "robot.cameras={front:{type:counting,width:32,height:32,fps:30}}"
        where = ["episodes_dir=journals/played", "output=datasets/played"]
        attach(*arm, camera, "checkpoint=policies/mlp", "role=collect", "episodes=2", *where)
    with peers.virtual_arm(WORK / "parked") as arm:  # a short log with every kind of event
        attach(*arm, "episodes=0")


def keep():
    shutil.rmtree(STORED, ignore_errors=True)
    left_out = shutil.ignore_patterns("*.png", "*.html", ".*", "*.recording")
    for name in ("runs", "datasets", "journals"):
        shutil.copytree(WORK / name, STORED / name, ignore=left_out)
    for name in POLICIES:
        (best,) = (WORK / "policies" / name / "best").glob("step_*")
        shutil.copytree(best, STORED / "policies" / name)
    shutil.copy(WORK / "parked/bus.jsonl", STORED)
    shutil.copy(ROOT / "conf/robot/so101_real.yaml", STORED / "my_arm.yaml")
    shutil.copytree(
        ROOT / "examples/extending",
        STORED / "extending",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    (STORED / "runs/experience.jsonl").rename(STORED / "experience.jsonl")
    (header,) = STORED.glob("journals/linked/*/collect/journal.json")
    note("robot_spec", json.loads(header.read_text())["spec"])


def note(name, values):
    lines = ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in values.items())
    (STORED / f"{name}.json").write_text(f"{{\n{lines}\n}}\n")


def note_readings(scratch):
    def each(read, *patterns):
        paths = sorted(path for pattern in patterns for path in STORED.glob(pattern))
        return {path.relative_to(STORED).as_posix(): read(path) for path in paths}

    note("actions", each(readings.actions, "policies/*", "runs/*"))
    note("scores", each(readings.scores, "policies/*", "runs/[prs]*"))
    note("datasets", each(readings.dataset, "datasets/*", "runs/*/stages/*/dataset"))
    note("journals", each(readings.journal, "**/collect"))
    endings = {name: readings.resumed(readings.copied(f"runs/{name}", scratch)) for name in RUNS}
    real = readings.copied("runs/real", scratch)
    with peers.listening(f"resume={real}", readings.OWN_LEDGER, cwd=scratch) as (run, port):
        with peers.Client(port) as client:
            welcome = client.use_robot_feature("control", **peers.introduction("evaluate"))
            orders, action = client.first_step()
        note("messages", {"welcome": welcome, "orders": orders, "action": action})
        peers.upload(port)
        assert run.wait(240) == 0
    note("endings", endings | {"real": readings.ending(real)})
    note("python_names", python_names())
    note("config_choices", config_choices())


def main():
    source = [".", ":!tests", ":!.git*"]
    subprocess.run(["git", "diff", "--exit-code", "feba813", "--", *source], cwd=ROOT, check=True)
    WORK.mkdir()
    os.chdir(WORK)
    with patch("socket.gethostname", lambda: "workstation"):
        make_simulated()
        make_on_the_arm()
        command("experience", "run=runs/ppo_reach", "lesson=Überschwingt, needs a lower rate.")
    keep()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        shutil.rmtree(WORK)  # nothing may depend on where it was made
        note_readings(Path(scratch))


if __name__ == "__main__":
    main()
