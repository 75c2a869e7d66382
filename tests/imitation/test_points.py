"""A target's file, its columns' names, and the scores of coverage."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from greenroom.config.marginal import MarginalSettings
from replay.datasets.points import MOST_BYTES, read_points
from replay.marginal import Marginal
from robots.errors import InputError
from robots.spec import ENVIRONMENT_STATE, STATE, Feature, RobotSpec

TOOL = Feature((3,), names=("tool.x", "tool.y", "tool.z"))
SPEC = RobotSpec("arm", {STATE: Feature((2,)), ENVIRONMENT_STATE: TOOL}, Feature((1,)))
POINTS = np.array([[0.5, -1.25], [2.0, 0.125], [3.5, 4.0]])
FRAME = pd.DataFrame(POINTS, columns=["y", "z"])
YZ = ("tool.y", "tool.z")


def read(path, features=YZ):
    return MarginalSettings(str(path), features).read(SPEC)


def written(folder, content, name="points.csv"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


@pytest.mark.parametrize(
    "text",
    [
        "0.5,-1.25\n2,.125\n3.5e0,+4",
        "\ufeffTool Y,TOOL_Z\r\n0.5, -1.25\r\n\r\n2, 0.125\r\n3.5, 4\r\n,\r\n",
        "My figure\n\ny;z;\n0,5;-1,25;\n2;0,125;\n3,5;4;\n",
        "Figure 8 of 2024\n0.5\t-1.25\n2\t0.125\n3.5\t4\n",
        '"z","note","y"\n"-1.25","a, b","0.5"\n0.125,,2\n4,end,3.5\n',
        "# y z\n  0.5  -1.25\n# the second\n2 0.125\n3.5 4\n",
        FRAME.to_csv(),
        pd.DataFrame(POINTS).to_csv(),
        pd.DataFrame(POINTS).to_csv(index=False),
    ],
)
def test_text_as_people_save_it_gives_the_same_points(text, tmp_path):
    assert read(written(tmp_path, text)).points.tolist() == POINTS.tolist()


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.npy", lambda path: np.save(path, POINTS[None])),
        ("a.npy", lambda path: np.save(path, FRAME[["z", "y"]].to_records(index=False))),
        ("a.npz", lambda path: np.savez(path, POINTS)),
        ("a.npz", lambda path: np.savez_compressed(path, z=POINTS[:, 1], y=POINTS[:, 0])),
    ],
)
def test_so_do_numpys_files(name, save, tmp_path):
    save(tmp_path / name)
    assert read(tmp_path / name).points.tolist() == POINTS.tolist()


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    arrays(float, st.tuples(st.integers(1, 5), st.integers(1, 4)), elements=st.floats(-1e9, 1e9)),
    st.sampled_from(",; \t"),
)
def test_whatever_numpy_writes_is_read_back(tmp_path_factory, points, separator):
    path = tmp_path_factory.getbasetemp() / "any.txt"
    np.savetxt(path, points, delimiter=separator)
    assert read_points(path)[1].tolist() == points.tolist()


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text('01.,;e-# \t\n"yz', max_size=30))
def test_any_text_gives_finite_points_or_a_refusal(tmp_path_factory, text):
    try:
        points = read(written(tmp_path_factory.getbasetemp(), text)).points
    except InputError:
        return
    assert points.shape[1] == 2 and np.isfinite(points).all()


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        ("y,z\n1,2\n3,o.4\n", "a.csv", "line 3, column 2, has 'o.4'"),
        ("1,x\n3,4\n", "a.csv", "line 1, column 2"),
        ("y,z\n1,2\n3\n", "a.csv", "line 3, column 2, has ''"),
        ("y,z\n1,2\n#DIV/0!,4\n", "a.csv", "line 3, column 1, has '#DIV/0!'"),
        ("y,z\n1,nan\n", "a.csv", "line 2, column 2"),
        ("y,z\n0,5,1,25\n2,0,0,5\n", "a.csv", "line 2 has 4 values"),
        ("y,z\n", "a.csv", "holds no points"),
        ("y (cm),z (cm)\n1,2\n", "a.csv", "none of those may be tool.y"),
        ("1,2,3\n4,5,6\n", "a.csv", "a row needs 2"),
        ("y,z\n1,2\n".encode("utf-16"), "a.csv", "not UTF-8"),
        ("1,2\n", "a.npy", "cannot be read"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(content, name, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        read(written(tmp_path, content, name))


def test_pickles_and_huge_files_are_not_opened(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}, {}]))
    with pytest.raises(InputError, match="allow_pickle"):
        read(tmp_path / "a.npy")
    with (tmp_path / "a.csv").open("wb") as file:
        file.truncate(MOST_BYTES + 1)
    with pytest.raises(InputError, match="Thin it out"):
        read(tmp_path / "a.csv")


def test_elements_are_named_by_the_header_by_feature_or_by_position(tmp_path):
    assert read(written(tmp_path, FRAME.to_csv()), None).names == YZ
    bare = written(tmp_path, "1,2\n3,4\n")
    assert read(bare, (STATE,)).elements == ((STATE, 0), (STATE, 1))
    mixed = read(bare, ("tool.z", f"{STATE}.1"))
    seen = {STATE: np.array([[1, 2]]), ENVIRONMENT_STATE: np.array([[3, 4, 5]])}
    assert mixed.visited(seen).tolist() == [[5, 2]]
    assert mixed.visited(mixed.as_observations(np.array([1, 0]))).tolist() == [[3, 4], [1, 2]]
    for features, cause in [(None, "no header"), (("tol.y", "z"), "Did you mean tool.y")]:
        with pytest.raises(InputError, match=cause):
            read(bare, features)


def test_coverage_counts_both_ways():
    line = Marginal.of(SPEC, None, np.c_[np.arange(10.0), np.zeros(10)], YZ, tolerance=1.0)
    visited = np.array([[0, 0.5], [0, 0.5], [8.5, 0], [5, 1.1]])
    assert line.coverage(visited) == {"on_target": (0.75, 1), "covered": (0.3, 1)}


def test_the_built_in_figure_is_an_eight_20_cm_wide():
    x, y, z = read("figure_of_eight", None).points.T
    assert np.ptp(y) == pytest.approx(0.2) and not np.ptp(x)
    assert np.square(z - 0.15) == pytest.approx(y**2 * (1 - (y / 0.1) ** 2), abs=2e-5)  # Gerono's
