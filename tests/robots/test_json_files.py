import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from greenroom.checkpoints.lerobot import read_card
from greenroom.experience.ledger import Ledger
from replay.datasets.reader import open_dataset
from robots.errors import InputError
from robots.hardware.calibration import read_calibration
from robots.json_files import MAX_DEPTH, read_json, read_json_lines

VALUES = st.recursive(
    st.none() | st.integers() | st.text(max_size=5) | st.just("\u2028\x85é"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=4,
)
ENCODINGS = st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])


def nested(depth):
    return "[" * depth + "]" * depth


@given(VALUES, ENCODINGS, st.sampled_from(["\n", "\r\n", "\r"]))
def test_a_file_reads_the_same_however_it_was_saved(tmp_path_factory, value, encoding, newline):
    path, row = tmp_path_factory.getbasetemp() / "saved.json", {"task": value}
    path.write_text(json.dumps(row, indent=1, ensure_ascii=False), encoding, newline=newline)
    assert read_json(path) == row
    path.write_text(f"{json.dumps(row, ensure_ascii=False)}\n\n" * 2, encoding, newline=newline)
    assert read_json_lines(path) == [row, row]


def test_windows_own_code_page_and_joined_files_are_read(tmp_path):
    (path := tmp_path / "tasks.jsonl").write_text('"Würfel um 90°"\n', "cp1252")
    assert read_json_lines(path) == ["Würfel um 90°"]
    path.write_bytes("1\r\n".encode("utf-8-sig") + "2\r\n{".encode("utf-8-sig"))
    with pytest.raises(ValueError, match="line 3: Expecting property name"):
        read_json_lines(path)


def test_the_deepest_nesting_allowed_is_read(tmp_path):
    (path := tmp_path / "deep.json").write_text(nested(MAX_DEPTH))
    assert json.dumps(read_json(path)) == nested(MAX_DEPTH)


@pytest.mark.parametrize("depth", [MAX_DEPTH + 1, 100_000])
@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("meta/info.json", open_dataset),
        ("journal.json", open_dataset),
        ("config.json", read_card),
        ("arm.json", lambda folder: read_calibration(folder / "arm.json")),
    ],
)
def test_deeper_nesting_is_refused_with_the_file_and_the_limit(tmp_path, name, read, depth):
    (tmp_path / "meta").mkdir()
    (tmp_path / name).write_text(nested(depth))
    with pytest.raises(InputError, match=f"{name}.*more than 64 levels"):
        read(tmp_path)


def test_a_ledgers_line_of_endless_nesting_is_skipped(tmp_path, caplog):
    (path := tmp_path / "ledger.jsonl").write_text(f'{{"settings": {nested(100_000)}}}\n')
    assert not list(Ledger(path).read().ended())
    assert "Skipped line 1" in caplog.text
