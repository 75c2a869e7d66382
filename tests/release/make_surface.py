"""Lists the Python names and config keys that commit feba813 documented, for `make_stored.py`."""

import dataclasses
import inspect
import pkgutil
import re

import yaml

from tests.release.readings import command
from tests.running import ROOT

# From "Public names" on each page.
PUBLIC = {
    "greenroom": "train load_policy",
    "greenroom.rllib_episodes": "write_rllib_episodes rllib_spaces",
    "greenroom.rllib_reader": "read_rllib_episodes",
    "greenroom_link": "serve LinkVectorEnv LinkError",
    "greenroom_link.sb3": "LinkVecEnv",
    "learner.adam": "Adam",
    "learner.advantages": "advantages",
    "learner.adversarial": "AdversarialPPO AdversarialSAC",
    "learner.algorithm": "Algorithm Setup Round Result",
    "learner.bc": "BC",
    "learner.ppo": "PPO",
    "learner.sac": "SAC",
    "policies.distributions": "Distribution",
    "policies.lerobot.adapter": "LeRobotPolicy",
    "policies.network": "NetworkPolicy",
    "policies.policy": "Policy StochasticPolicy to_tensors",
    "policies.predictor": "Predictor Prediction",
    "policies.residual": "ResidualPolicy",
    "policies.squashed": "SquashedPolicy",
    "replay.datasets.dataset": "Dataset",
    "replay.datasets.demonstrations": "load_demonstrations Demonstrations",
    "replay.datasets.reader": "open_dataset",
    "replay.datasets.settings": "DataSettings",
    "replay.datasets.writer": "write_dataset",
    "replay.episode": "Episode",
    "replay.journal": "EpisodeJournal",
    "replay.rollout": "Rollout",
    "replay.table": "Draw Batch",
    "robots.errors": "InputError RunError TaskError",
    "robots.expert": "Expert",
    "robots.gym": "GymRobot",
    "robots.hardware.judges": "Judge Verdict OperatorJudge CallableJudge",
    "robots.hardware.real_robot": "RealRobot",
    "robots.hardware.so101": "ReachJudge guarded_points",
    "robots.locomotion": "HalfCheetah Hopper Walker2d",
    "robots.robot": "Robot Step",
    "robots.so101.lift": "Lift",
    "robots.so101.lift_expert": "LiftExpert",
    "robots.so101.reach": "Reach ReachExpert",
    "robots.spec": "RobotSpec Feature Arrays STATE ENVIRONMENT_STATE IMAGE_PREFIX",
    "robots.task": "Task",
    "robots.task_sampler": "TaskSampler TaskSets TaskList TaskRanges",
}
ROBOT, DATA, GYM = "robot=so101_reach", "data.paths=[/data]", "robot.id=CartPole-v1"
# What a choice cannot go without.
NEEDS = {
    "+exp=bc": [DATA],
    "+exp=so101_reach_residual": ["init_from=earlier"],
    "+exp=so101_virtual": ["init_from=earlier"],
    "robot=gym": [GYM],
    "robot=link": [GYM, "link.port=8000"],
    "robot=so101_real": ["link.port=8000"],
    "learner=bc": [DATA, "total_updates=10"],
    "learner=dagger": ["expert=so101_reach"],
    "learner=adversarial_ppo": [DATA],
    "learner=adversarial_sac": [DATA],
    "replay=offline": ["learner=bc", DATA, "total_updates=10"],
    "replay=labels": ["learner=dagger", "expert=so101_reach"],
    "replay=uniform": ["learner=sac"],
    "replay=prioritised": ["learner=sac"],
}


def python_names():
    """Each name's parameters, and those of a class's members that the docs or examples show."""
    pages = "".join(path.read_text() for path in ROOT.glob("docs/*.md"))
    code = re.findall(r"```python.*?```|`[^`\n]+`", pages, re.DOTALL)
    code += [path.read_text() for path in ROOT.glob("examples/**/*.py")]
    shown = set(re.findall(r"\b[a-z]\w+", " ".join(code)))
    names = {}
    for module, listed in PUBLIC.items():
        for name in (f"{module}:{name}" for name in listed.split()):
            thing = pkgutil.resolve_name(name)
            names[name] = facts = {"value": thing} if isinstance(thing, str) else _callable(thing)
            if inspect.isclass(thing):
                facts["abstract"] = sorted(getattr(thing, "__abstractmethods__", ()))
                fields = dataclasses.fields(thing) if dataclasses.is_dataclass(thing) else ()
                members = vars(thing).keys() & (shown | set(facts["abstract"]))
                for member in sorted(members - {field.name for field in fields}):
                    names[f"{name}.{member}"] = _callable(getattr(thing, member))
    return names


def _callable(thing):
    is_class = inspect.isclass(thing) and not issubclass(thing, Exception)
    if not (is_class or inspect.isfunction(thing) or inspect.ismethod(thing)):
        return {}
    parameters = inspect.signature(thing).parameters.values()
    return {"parameters": [[p.name, p.kind.name, p.default is p.empty] for p in parameters]}


def config_choices():
    """For each choice of a file, the words that go with it: every key that it has, spelled out."""
    whole = _config(ROBOT, "run_dir=/runs/mine", "experience.path=/runs/experience.jsonl")
    del whole["expert"]  # a group, below
    choices = {"seed=0": [ROBOT, *_overrides(whole)]}
    for path in sorted(ROOT.glob("conf/*/*.yaml")):
        group = path.parent.name
        if group in ("teleop", "discriminator"):  # of `attach`, and within `learner`
            continue
        choice = f"{'+' * (group == 'exp')}{group}={path.stem}"
        words = [*[ROBOT] * (group not in ("exp", "robot")), *NEEDS.get(choice, ())]
        config = _config(choice, *words)
        choices[choice] = words + ([] if group == "exp" else [*_overrides(config[group], group)])
    return choices


def _config(*words):
    return yaml.safe_load(command("--cfg", *words))


def _overrides(value, key=""):
    if isinstance(value, dict) and value:
        for name, inner in value.items():
            yield from _overrides(inner, f"{key}.{name}".lstrip("."))
    else:
        flow = yaml.safe_dump([value], default_flow_style=True, width=1000)
        yield f"{key}={flow.strip()[1:-1]}"
