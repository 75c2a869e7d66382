import shutil

import pytest

from tests.cluster.jobs import said, worker
from tests.running import QUIET, ROOT, kill_tree, launch, metrics, started, summary, wait_for

EXAMPLES = ROOT / "examples" / "extending"


def test_the_examples_robot_and_algorithm_train_from_their_own_folder(tmp_path):
    words = ["+exp=slide", "cluster=inline", f"run_dir={tmp_path}", *QUIET]
    assert launch(*words, cwd=EXAMPLES).returncode == 0
    assert metrics(tmp_path)[0]["train/success_rate"] < 0.4
    assert summary(tmp_path)["eval"]["success_rate"] >= 0.9


@pytest.mark.slow
def test_the_examples_network_loss_and_callback_end_the_same_on_ray_across_kills(tmp_path):
    home = shutil.copytree(EXAMPLES, tmp_path / "home")
    # No gain is enough, so the run ends only if the callback keeps its count throughout.
    words = ["+exp=custom", "callbacks.0.min_gain=100", "callbacks.0.patience=12", *QUIET]
    words += ["checkpoint.every=1280", "learner.epochs=2"]

    def logged(run, name):
        return [(row["step"], row[name]) for row in metrics(home / run, name)]

    def outcome(run):
        result = summary(home / run)
        names = ("callbacks/stale_evaluations", "learner/smoothness_weight", "eval/return_mean")
        return [result["weights_sha256"], result["stopped_by"], *(logged(run, n) for n in names)]

    assert launch(*words, "cluster=inline", "run_dir=calm", cwd=home).returncode == 0
    _, stopped_by, stale, weights, scores = outcome("calm")
    assert stopped_by["step"] == 13 * 1280 and [count for _, count in stale] == [*range(13)]
    assert weights[-1][1] != pytest.approx(1, abs=0.01) and scores[-1][1] > scores[0][1] / 2

    with started(*words, "actors.count=2", "run_dir=killed", cwd=home) as process:
        wait_for(lambda: len(logged("killed", "callbacks/stale_evaluations")) >= 2, process)
        worker(process, "Learner").kill()
        wait_for(lambda: said(process, "The learner is on") == 2, process)
        rounds = len(metrics(home / "killed", "lag/max"))
        wait_for(lambda: len(metrics(home / "killed", "lag/max")) > rounds + 2, process)
        kill_tree(process.pid)
    assert summary(home / "killed")["status"] == "running"
    assert launch("resume=killed", cwd=home).returncode == 0
    assert summary(home / "killed")["resumed_from_step"] > 0
    assert outcome("killed") == outcome("calm")
