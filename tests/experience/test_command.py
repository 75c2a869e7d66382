import pytest

from greenroom.cli import run


@pytest.fixture
def experience(lab, capsys):
    lab.finish("elder", score=5)
    lab.finish("middle", "error", error="The [red]gripper[/] jammed.", parent="elder", lr=0.5)
    lab.finish("mild", parent="middle")
    lab.finish("1e5", robot="cart")

    def command(*arguments, status=0):
        capsys.readouterr()
        assert run(["experience", f"experience.path={lab.path}", *arguments]) == status
        captured = capsys.readouterr()
        return captured.err if status else captured.out

    return command


def listed(output):
    return [line.split()[0] for line in output.splitlines()[:-1] if line[:1].strip()]


def test_runs_are_listed_newest_first_and_can_be_filtered(experience):
    assert listed(experience()) == ["1e5", "mild", "middle", "elder"]
    assert listed(experience("status=success", "limit=2")) == ["1e5", "mild"]
    found = experience("search=JAMMED learner.lr=0.5")
    assert listed(found) == ["middle"]
    assert "The [red]gripper[/] jammed." in found
    assert "No run matches" in experience("search=jammed cart")


def test_listing_closes_a_killed_run(lab, experience):
    lab.submit("dead")
    assert listed(experience("status=killed")) == ["dead"]
    assert lab.lines()[-1] == ("dead", "killed")


def test_a_run_is_shown_between_its_ancestors_and_descendants(lab, experience):
    lineage = experience(f"run={lab.folder / 'middle'}").partition("lineage")[2].splitlines()
    assert [line.strip(" └─").split()[0] for line in lineage] == ["elder", "middle", "mild"]
    assert "(this run)" in lineage[1]


def test_a_loop_of_parents_ends(lab, experience):
    lab.path.write_text(lab.path.read_text().replace('"parent":"elder"', '"parent":"mild"'))
    assert [member.run_id for member in lab.history().ancestors("mild")] == ["mild", "middle"]
    assert "(this run)" in experience("run=mild")


def test_a_users_lesson_is_appended_as_typed_and_becomes_a_hint(lab, experience, caplog):
    lesson = "Don't use [lr=0.5], it's ${too} high: 50% é"
    before = lab.path.read_bytes()
    experience("run=1e5", f"lesson={lesson}")
    assert lab.path.read_bytes().startswith(before)
    assert listed(experience("search=high")) == ["1e5"]
    lab.submit("next", robot="cart")
    assert caplog.messages[-1].endswith(f"Note: {lesson}")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run=eldar"], "Did you mean elder?"),
        (["run=mi"], "fits 2 runs"),
        (["lesson=Good."], "needs run="),
        (["run=elder", "lesson= "], "is empty"),
        (["serach=x"], "Did you mean search?"),
        (["limit=0"], "limit=0"),
        (["status=done"], "'success'"),
    ],
)
def test_bad_input_is_explained(experience, arguments, message):
    assert message in experience(*arguments, status=2)
