import json
import signal
from contextlib import closing

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from greenroom import cli
from greenroom.config.overrides import text_word
from greenroom.run.request import new_config
from greenroom.sweep.folder import FORMAT_VERSION, SweepFolder, SweepRecord, SweptRun
from tests.running import QUIET, metrics, started, summary, train, wait_for

TINY = [
    "+exp=cartpole",
    "rollout={envs: 2, shard_size: 2, steps: 16}",
    "learner.minibatch_size=16",
    "total_steps=32",
    "eval={every: 32, episodes: 2, target: null}",
    "cluster=inline",
    *QUIET,
]


def sweep(root, *words):
    return cli.run([*TINY, "--multirun", f"run_dir={root}", *words])


def config(run):
    return yaml.safe_load((run / "config.yaml").read_text())


def test_runs_are_numbered_and_named_by_what_differs_and_the_best_heads_the_table(tmp_path, capsys):
    assert sweep(tmp_path, "seed=1,2", "learner.lr=1e-3,1e-2") == 0
    assert config(tmp_path / "1")["wandb"]["name"] == "seed=1 learner.lr=1e-2"
    assert config(tmp_path / "1")["wandb"]["group"] == tmp_path.name
    header, *rows = (line.split() for line in capsys.readouterr().out.splitlines()[-5:])
    assert header == ["run", "settings", "status", "length", "return_mean"]
    assert ["2", "seed=2", "learner.lr=1e-3", "success", "32"] in [row[:-1] for row in rows]
    scores = [summary(tmp_path / row[0])["eval"]["return_mean"] for row in rows]
    assert [float(row[-1]) for row in rows] == scores == sorted(scores, reverse=True)


def test_a_resume_adds_the_new_values_and_lengthens_every_run(tmp_path):
    assert sweep(tmp_path, "seed=1,2") == 0
    before = summary(tmp_path / "0")
    assert cli.run([f"resume={tmp_path}", "seed=3,2,1"]) == 0
    assert summary(tmp_path / "0") == before
    assert [config(run)["seed"] for run in sorted(tmp_path.glob("[0-9]"))] == [1, 2, 3]
    assert cli.run([f"resume={tmp_path}", "total_steps=64"]) == 0
    assert [summary(run)["steps"] for run in sorted(tmp_path.glob("[0-9]"))] == [64] * 3


def test_a_run_that_fails_stops_no_other(tmp_path, capsys):
    assert sweep(tmp_path, "learner.minibatch_size=999,16") == 2
    assert summary(tmp_path / "1")["status"] == "success"
    printed = capsys.readouterr()
    assert "not begun" in printed.out and "minibatch_size=999 is more than" in printed.err


def test_a_search_stays_in_its_space_and_goes_on_with_new_draws(tmp_path):
    space = ["learner.lr=tag(log,interval(1e-4,1e-2))", "learner.epochs=int(interval(1,3))"]
    assert sweep(tmp_path, *space, "learner.clip=0.1,0.3", "sweep.search=tpe", "sweep.runs=2") == 0
    assert cli.run([f"resume={tmp_path}", "sweep.runs=4"]) == 0
    chosen = [config(tmp_path / str(number))["learner"] for number in range(4)]
    assert len({own["lr"] for own in chosen}) == 4
    for own in chosen:
        assert (
            1e-4 <= own["lr"] <= 1e-2 and own["epochs"] in (1, 2, 3) and own["clip"] in (0.1, 0.3)
        )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["learner.lr=interval(0.1,0.2)"], "Add sweep.search"),
        (["learner.lr=tag(log,interval(0,1))", "sweep.search=tpe"], "from above 0"),
        (["seed=1,2", "sweep.search=random"], "go together"),
        (["seed=1,2", "sweep.stop_early=median", "eval.every=null"], "set eval.every"),
        (["seed=1,2", "sweep.paralel=2"], "parallel"),
        (["learner.epochs=1,0"], "learner.epochs"),
    ],
)
def test_a_bad_sweep_is_refused_before_it_writes(words, message, tmp_path, capsys):
    assert sweep(tmp_path / "sweep", *words) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "sweep").exists()


@given(st.text("ab ,=$\\{}'\"[]é", min_size=1))
def test_a_name_reaches_the_config_as_text(name):
    assert new_config([text_word("wandb.name", name)]).wandb.name == name


@given(st.lists(st.builds(SweptRun, st.lists(st.text()), st.text(), st.booleans()), max_size=4))
def test_the_record_is_read_as_it_was_written(tmp_path_factory, runs):
    path, record = (
        tmp_path_factory.mktemp("sweep"),
        SweepRecord(FORMAT_VERSION, [], "", [], [], runs),
    )
    (folder := SweepFolder(path, record)).save()
    folder.close()
    with closing(SweepFolder(path)) as folder:
        assert folder.record == record


@pytest.mark.parametrize(
    ("text", "message"), [('{"format_version": 99}', "Upgrade"), ('{"format_v', "cannot be read")]
)
def test_a_newer_or_torn_record_is_named(text, message, tmp_path, capsys):
    (tmp_path / "sweep.json").write_text(text)
    assert cli.run([f"resume={tmp_path}"]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.slow
def test_a_run_that_falls_behind_is_stopped_and_stays_so(tmp_path, capsys):
    words = ["+exp=cartpole", "cluster=inline", *QUIET, "eval={every: 4000, target: null}"]
    words += ["total_steps=5e4", "learner.lr=1e-3,2e-3,3e-3,1e-9", "sweep.stop_early=median"]
    assert cli.run([*words, "--multirun", f"run_dir={tmp_path}"]) == 0
    assert "stopped early" in capsys.readouterr().out.splitlines()[-1]
    stopped = summary(tmp_path / "3")
    assert stopped["steps"] < summary(tmp_path / "0")["steps"]
    assert cli.run([f"resume={tmp_path}"]) == 0
    assert summary(tmp_path / "3") == stopped


@pytest.mark.slow
def test_runs_share_an_embedded_ray_and_ctrl_c_saves_them_all(tmp_path):
    words = ["+exp=cartpole", "total_steps=1e5", "eval=none", "checkpoint.every=null", *QUIET]
    root = tmp_path / "sweep"
    with started(
        *words, "-m", "seed=1,2", "sweep.parallel=2", f"run_dir={root}", cwd=tmp_path
    ) as p:
        wait_for(lambda: metrics(root / "0") and metrics(root / "1"), p)
        p.send_signal(signal.SIGINT)
        assert p.wait(120) == 130
    assert [summary(root / name)["status"] for name in "01"] == ["stopped"] * 2
    with started(f"resume={root}", "cluster=inline", cwd=tmp_path) as p:
        assert p.wait(240) == 0
    assert summary(root / "1")["resumed_from_step"] > 0
    alone = train(tmp_path / "alone", *words, "seed=2")
    assert summary(root / "1")["weights_sha256"] == alone["weights_sha256"]
    assert len(json.loads((root / "sweep.json").read_text())["runs"]) == 2
