"""A setting's declared type decides how its text is read, on the command line and in a file."""

import math
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from greenroom.config.overrides import parse_arguments, sweep_values
from greenroom.config.typed import to_config, to_values
from greenroom.config.wandb import WandbSettings
from greenroom.config.yaml_file import read_yaml
from greenroom.run.request import new_config
from robots.errors import InputError
from robots.settings.validation import validated

SEEDED = settings(max_examples=200, derandomize=True, deadline=None)
LIKE_NUMBERS = st.one_of(
    st.text("0123456789_.e+-:x", min_size=1, max_size=8).filter(lambda t: t[-1] not in ":-"),
    st.sampled_from(["no", "On", "TRUE", "true", "inf", ".inf", "nan", "2026-12-26", "none"]),
)
MINE = """\
# Café's first try
defaults:
  - override /robot: gym
robot:
  id: Pendulum-v1
seed: 7
learner:
  lr: 2e-4
policy:
  hidden: [32, 16]
wandb:
  name: first try
"""


@pytest.fixture
def from_file(tmp_path):
    def read(text, *words):
        (tmp_path / "mine.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return new_config([f"+exp={tmp_path / 'mine.yaml'}", "run_dir=/runs/a", *words])

    return read


@SEEDED
@given(LIKE_NUMBERS)
def test_a_name_stays_as_it_was_typed(tmp_path_factory, text):
    wanted = WandbSettings(project=text, tags=("a", text))
    assert parse_arguments(WandbSettings, [f"project={text}", f"tags=[a,{text}]"]) == wanted
    path = tmp_path_factory.getbasetemp() / "names.yaml"
    path.write_text(f"project: {text}\ntags:\n  - a\n  - {text}\n")
    assert validated(WandbSettings, read_yaml(path).values) == wanted


def test_paths_numbers_and_lists_on_the_command_line():
    config = new_config(
        [
            *("+exp=pendulum", "run_dir=2026_12_26", "init_from=1.10", "seed=010", "data.paths=a"),
            *("wandb.tags=1e3", "wandb.group=pick, place", "learner.lr=1e-3", "policy.hidden=8"),
            *("wandb.name=lr_${learner.lr}_${init_from}", "robot.kwargs={g:1e1,a:[1.50,True]}"),
            "tasks.train=[{id: 1.10, params: {x: 1.10}}]",
        ]
    )
    assert (config.run_dir, config.init_from) == (Path.cwd() / "2026_12_26", Path.cwd() / "1.10")
    assert (config.seed, config.data.paths, config.policy.settings["hidden"]) == (10, ("a",), [8])
    assert config.wandb == WandbSettings(name="lr_0.001_1.10", group="pick, place", tags=("1e3",))
    assert config.robot.settings["kwargs"] == {"g": 10.0, "a": [1.5, True]}
    assert [(task.id, task.params) for task in config.tasks.train] == [("1.10", {"x": 1.1})]
    assert sweep_values("run_dir=1.10,1.20") == ["run_dir=1.10", "run_dir=1.20"]


@pytest.mark.parametrize(
    ("word", "cause"),
    [
        ("total_steps=true", "total_steps=true: it should be a number"),
        ("learner.lr=nan", "learner.lr=nan: it should be a number"),
        ("experience.path=None", "write null"),
        ("robot.kwargs.g=None", "write null"),
        ("seed=1,2", "--multirun"),
        ("data.paths=a,b", r"\[a,b\]"),
        ("run_dir=~runs/x", "a user 'runs'"),
        ("wandb.name=[old]", "quote it"),
        ("robot.kwargs=" + "[" * 5000, "nests more than 32"),
    ],
    ids=lambda text: text[:24],
)
def test_what_was_not_meant_is_refused(word, cause):
    with pytest.raises(InputError, match=cause):
        new_config(["+exp=pendulum", word])


def test_what_a_run_stores_reads_back_the_same():
    words = [
        "learner.clip=inf",
        "faults.update_seconds=inf",
        "wandb.name=1e3",
        "wandb.group='None'",
    ]
    config = new_config(["+exp=pendulum", *words, "robot.kwargs={g:-inf}", "wandb.tags=[no,010]"])
    assert config.algorithm.settings["clip"] == math.inf
    assert to_config(yaml.safe_load(yaml.safe_dump(to_values(config)))) == config


@pytest.mark.parametrize(
    "saved",
    [
        MINE.encode("utf-8-sig"),
        MINE.encode("utf-16"),
        MINE.encode("cp1252"),
        MINE.replace("\n", "\r\n"),
        MINE.replace(": ", ":\xa0").replace("\n  ", "\n\xa0\xa0"),
        MINE.replace("seed: 7", "seed: 007  # lucky"),
        MINE.replace("learner:\n  lr", "learner.lr"),
        MINE + "rollout:\n#  envs: 4\n",
        MINE.replace("hidden: [32, 16]", "<<: {hidden: [&wide 32, 16]}"),
    ],
    ids=range(9),
)
def test_a_file_reads_the_same_however_it_was_saved(from_file, saved):
    assert from_file(saved) == from_file(MINE)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (MINE + "learner:\n  epochs: 3\n", "mine.yaml, line 13: learner is there twice.* line 7"),
        (MINE + "learner.lr: 0.1\n", "learner.lr is set twice, once on line 13"),
        (MINE.replace("  lr", "\tlr"), "mine.yaml is not valid YAML, at line 8: it has a tab"),
        (MINE.replace("lr:", "rate:"), r"no setting learner.rate.*mine.yaml, line 8"),
        (MINE.replace("seed: 7", "seed: yes"), r"seed=yes: .*mine.yaml, line 6"),
        (MINE.replace("16]", "wide]"), r"policy.hidden.1=wide: .*mine.yaml, line 10"),
        (MINE.replace("name: first", "name: é").encode("cp1252"), "line 12: it is not UTF-8"),
        ("a: " + "{a: " * 100_000, "nests more than 32"),
        ("a: &a [*a]", "an alias holds itself"),
        (
            "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9)),
            "over 200,000",
        ),
    ],
    ids=range(10),
)
def test_a_fault_in_a_file_is_placed(from_file, text, cause):
    with pytest.raises(InputError, match=cause):
        from_file(text)


def test_a_value_from_the_command_line_is_not_blamed_on_the_file(from_file):
    with pytest.raises(InputError, match=r"seed=x") as refusal:
        from_file(MINE, "seed=x")
    assert "mine.yaml" not in str(refusal.value)


def test_a_file_that_is_not_asked_for_may_be_broken(tmp_path):
    (tmp_path / "exp").mkdir()
    (tmp_path / "exp/draft.yaml").write_text("seed: 1\nseed: 2\n")
    assert new_config(["+exp=pendulum"], [tmp_path]).seed == 0


class Linear:
    def __init__(self, spec, gain: float = 1.0):
        pass


def test_an_experiments_network_does_not_stand_in_the_way_of_a_users_policy(tmp_path):
    (tmp_path / "policy").mkdir()
    (tmp_path / "policy/mine.yaml").write_text(f"_target_: {__name__}.Linear\ngain: 2\n")
    assert new_config(["+exp=pendulum", "policy=mine"], [tmp_path]).policy.settings == {"gain": 2}
    with pytest.raises(InputError, match=r"no setting policy\.hidden"):
        new_config(["+exp=pendulum", "policy=mine", "policy.hidden=[4]"], [tmp_path])
