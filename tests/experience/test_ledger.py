import codecs
import fcntl
import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from greenroom.experience import ledger
from greenroom.experience.ledger import Ledger
from greenroom.experience.records import NoteRecord

WRITER = """
import pathlib, sys
from greenroom.experience.ledger import Ledger, NoteRecord
print(flush=True)
input()
for number in range(150):
    lesson = f"{number} " + "x" * 20_000
    note = NoteRecord(format_version=1, run_id=sys.argv[2], time="", lesson=lesson)
    Ledger(pathlib.Path(sys.argv[1])).append(note)
"""


def note(lesson):
    return NoteRecord(format_version=1, run_id="a", time="", lesson=lesson)


def test_parallel_writers_lose_and_tear_nothing(lab, caplog):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [
        subprocess.Popen([sys.executable, "-c", WRITER, lab.path, n], **pipes) for n in "abc"
    ]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.write(b"\n")
        writer.stdin.flush()
    while any(writer.poll() is None for writer in writers):
        lab.history()
    assert [writer.communicate() and writer.returncode for writer in writers] == [0, 0, 0]
    notes = lab.history().notes
    for name in "abc":
        assert [int(lesson.split()[0]) for lesson in notes[name]] == list(range(150))
    assert not caplog.messages


def test_a_torn_last_line_is_named_and_does_not_swallow_the_next(lab, caplog):
    lab.finish("a")
    with lab.path.open("a") as file:
        file.write('{"record":"run","format_ver')
    lab.finish("b")
    caplog.clear()
    assert [run.run_id for run in lab.history().ended()] == ["b", "a"]
    (warning,) = caplog.messages
    assert "line 3 of" in warning


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        ({"status": "great"}, "status"),
        ({"score": {"return_mean": "high"}}, "return_mean"),
        ({"tasks": None}, "tasks"),
        ({"format_version": 2}, "format 2"),
        ({"format_version": 2, "record": "new kind"}, "format 2"),
    ],
)
def test_an_edited_or_newer_line_is_skipped_with_its_number_and_reason(lab, caplog, edit, reason):
    lab.finish("a")
    _, ended = lab.path.read_text().splitlines()
    lab.path.write_text(f"\n{json.dumps(json.loads(ended) | {'run_id': 'b'} | edit)}\n{ended}")
    assert list(lab.history().runs) == ["a"]
    (warning,) = caplog.messages
    assert "line 2 of" in warning and reason in warning


@pytest.mark.parametrize("ending", [b"\r\n \r\n", b"\r"])
def test_a_byte_order_mark_any_line_ending_and_blank_lines_are_fine(lab, caplog, ending):
    lab.finish("a")
    lab.path.write_bytes(codecs.BOM_UTF8 + lab.path.read_bytes().replace(b"\n", ending))
    lab.finish("b")
    assert [run.status for run in lab.history().runs.values()] == ["success", "success"]
    assert "WARNING" not in caplog.text


@given(st.lists(st.tuples(st.text(), st.binary()), min_size=1, max_size=5))
def test_any_text_survives_between_any_damage(tmp_path_factory, pieces):
    path = tmp_path_factory.mktemp("damage") / "ledger"
    path.write_bytes(b"\n")
    for lesson, damage in pieces:
        Ledger(path).append(note(lesson))
        with path.open("ab") as file:
            file.write(damage)
    assert Ledger(path).read().notes == {"a": [lesson for lesson, _ in pieces]}


def test_a_frozen_holder_of_the_lock_does_not_hold_a_run_up(lab, monkeypatch):
    monkeypatch.setattr(ledger, "LOCK_SECONDS", 0.02)
    with lab.path.open("w") as frozen:
        fcntl.flock(frozen, fcntl.LOCK_EX)
        lab.finish("a")
    assert lab.lines() == [("a", "submitted"), ("a", "success")]


def test_a_ledger_that_cannot_be_written_costs_one_warning(lab, caplog):
    lab.path.mkdir()
    lab.finish("a")
    (warning,) = caplog.messages
    assert "experience.path" in warning


def test_a_ledger_saved_as_utf16_is_left_as_it_is(lab, caplog):
    lab.path.write_text("{}\n", "utf-16")
    lab.finish("a")
    assert lab.path.read_text("utf-16") == "{}\n"
    assert "Save it as UTF-8" in caplog.text
