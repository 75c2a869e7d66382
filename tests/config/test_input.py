import pytest
import torch
import yaml
from hypothesis import given
from hypothesis import strategies as st

from greenroom import cli
from greenroom.config.compose import options
from greenroom.config.overrides import parse_override
from greenroom.config.typed import to_config, to_values
from greenroom.run.request import new_config
from tests.running import launch

MINE = (
    "# @package _global_\ndefaults:\n  - override /robot: gym\nrobot:\n  id: CartPole-v1\nseed: 7\n"
)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("+exp=cartpol", "Did you mean cartpole"),
        ("+exp=cartpole totl_steps=5", "Did you mean total_steps"),
        ("+exp=cartpole learner.gama=0.9", "Did you mean learner.gamma"),
        ("+exp=cartpole learner.lagg=0", "learner.lag"),
        ("+exp=cartpole +eval.episode=3", "Did you mean eval.episodes"),
        ("+exp=cartpole rolout.envs=4", "Did you mean rollout"),
        ("+exp=cartpole policy.hiden=[4]", "Did you mean policy.hidden"),
        ("+exp=so101_reach robot.sensor_nose=0", "Did you mean sensor_noise"),
        ("+exp=cartpole cluster=inlin", "Did you mean inline"),
        ("robot=gym robot.id=CartPoel-v1", "CartPole-v1"),
        ("robot=gym robot.id=nowhere:Task-v0", "nowhere cannot be imported"),
        ("robot=gym", "robot.id must be given"),
        ("robot.id=CartPole-v1", "robot=NAME"),
        ("", "+exp=NAME"),
        ("evl checkpoint=x", "Did you mean eval"),
        ("+exp=cartpole seed", "key=value"),
        ("+exp=cartpole seed=1,2", "--multirun"),
        ("+exp=cartpole --multirn", "--multirn"),
        ("+exp=cartpole total_steps=1.5", "total_steps=1.5"),
        ("+exp=cartpole total_steps=0", "total_steps=0"),
        ("+exp=cartpole total_steps=null", "total_steps must be given"),
        ("+exp=cartpole learner.gamma=2", "learner.gamma=2"),
        ("+exp=cartpole rollout.envs=10", "rollout.shard_size=8"),
        ("+exp=cartpole learner.minibatch_size=1e6", "learner.minibatch_size"),
        ("+exp=cartpole rollout.envs=8e9", "rollout.envs"),
        ("+exp=cartpole replay.tables.rollouts.capacity_bytes=100", "capacity_bytes"),
        ("+exp=cartpole policy.observations=[observation.stat]", "observation.state"),
        ("+exp=cartpole init_from=nowhere", "nowhere is not a folder"),
        ("+exp=cartpole eval.episodes=0 eval.target=1", "eval.target"),
        ("resume=nowhere", "neither a run folder nor a checkpoint"),
        ("eval", "checkpoint must be given"),
        ("export checkpoint=.", "holds no checkpoint"),
    ],
)
def test_bad_input_is_named_with_status_2_before_anything_is_made(words, message, capsys, tmp_path):
    assert cli.run(words.split()) == 2
    error = capsys.readouterr().err
    assert message in error and "Traceback" not in error
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
@pytest.mark.parametrize(
    "words",
    [
        "+exp=cartpole learner.device=cuda",
        "+exp=cartpole actors.device=cuda",
        "+exp=cartpole cluster=inline eval.device=cuda",
        "record robot=so101_reach expert=so101_reach actors.device=cuda",
        "attach robot=so101_real checkpoint=run device=cuda",
    ],
)
def test_a_gpu_that_is_not_there_is_refused(words, capsys, tmp_path):
    assert cli.run(words.split()) == 2
    assert f"Set {words.split()[-1].replace('cuda', 'cpu')}." in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


def test_an_existing_folder_is_never_overwritten(tmp_path, capsys):
    (tmp_path / "notes.txt").write_text("mine")
    assert cli.run(["+exp=cartpole", f"run_dir={tmp_path}"]) == 2
    assert "already exists" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("number", ["1e6", "1_000_000", "1000000", "1.0e+6"])
def test_numbers_as_people_write_them(number, tmp_path):
    (tmp_path / "mine.yaml").write_text(f"{MINE}total_steps: {number}\n")
    assert new_config(["+exp=mine.yaml"]).total_steps == 1_000_000
    assert new_config(["+exp=cartpole", f"total_steps={number}"]).total_steps == 1_000_000


@given(
    st.text(st.characters(categories=["L", "N", "P", "S"], exclude_characters="$,") | st.just(" "))
)
def test_any_path_can_be_a_value(name):
    assert parse_override(f"run_dir=/data/{name}x") == ("run_dir", f"/data/{name}x")


@pytest.mark.parametrize(
    "saved",
    [
        MINE.encode(),
        MINE.replace("\n", "\r\n").encode("utf-8-sig"),
        MINE.encode("utf-16"),
        MINE.partition("\n")[2].encode(),
        f"---\n{MINE}".encode(),
    ],
    ids=["plain", "byte-order mark and CRLF", "UTF-16", "no header", "document marker"],
)
def test_a_users_experiment_is_found_however_it_was_saved(saved, tmp_path):
    folder = tmp_path / "mes expériences (2)"
    (folder / "exp").mkdir(parents=True)
    (folder / "exp" / "mine.yaml").write_bytes(saved)
    configs = [new_config(["+exp=mine"], [folder]), new_config([f"+exp={folder}/exp/mine.yaml"])]
    folder.rename("conf")
    configs.append(new_config(["+exp=mine", "run_dir=à moi/run 1"]))
    assert {(c.experiment, c.seed, c.robot.settings["id"]) for c in configs} == {
        ("mine", 7, "CartPole-v1")
    }
    assert configs[-1].run_dir == tmp_path / "à moi" / "run 1"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("cartpole", MINE, "name of a built-in"),
        ("mine", MINE + "learner:\n  gama: 0.9\n", "learner.gamma"),
        ("mine", MINE + "learner: [", "mine.yaml is not valid YAML"),
    ],
)
def test_a_users_faulty_file_is_never_silently_ignored(name, text, message, tmp_path, capsys):
    (tmp_path / "conf" / "exp").mkdir(parents=True)
    (tmp_path / "conf" / "exp" / f"{name}.yaml").write_text(text)
    assert cli.run([f"+exp={name}"]) == 2
    assert message in capsys.readouterr().err


def test_a_file_that_hides_one_of_our_packages_is_named(tmp_path):
    (tmp_path / "policies.py").touch()
    result = launch("+exp=cartpole", cwd=tmp_path)
    assert result.returncode == 2
    assert str(tmp_path / "policies.py") in result.stderr


@pytest.mark.parametrize("experiment", options("exp"))
def test_every_experiment_composes_and_its_stored_config_reads_back(experiment):
    config = new_config([f"+exp={experiment}", "data.paths=[demonstrations]"])
    assert to_config(yaml.safe_load(yaml.safe_dump(to_values(config)))) == config
    if config.robot and config.link.port is None and not config.offline:
        # One actor already outruns SAC, and a camera student's learner.
        is_slow = experiment.endswith("_camera") or config.algorithm.target == "learner.sac.SAC"
        assert config.rollout.shards >= (1 if is_slow else 2)


@pytest.mark.parametrize("word", cli.command_words())
def test_every_command_has_help(word, capsys):
    assert cli.run([word, "--help"]) == 0
    assert word in capsys.readouterr().out.lower()
