import pickle
import threading
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from replay.datasets.clips import Clip
from replay.datasets.demonstrations import load_demonstrations
from replay.datasets.settings import DataSettings
from replay.datasets.steps import PictureCache
from replay.datasets.writer import write_dataset
from replay.table import Draw
from robots.errors import InputError
from robots.spec import STATE, Feature
from robots.task import Task
from tests.datasets import tiny
from tests.datasets.tiny import CAMERA, FILMED, LENGTHS, SPEC


def load(*folders, robot=None, tasks=(), seed=0, **settings):
    settings = DataSettings(tuple(map(str, folders)), **{"validation_share": 0} | settings)
    return load_demonstrations(settings, seed, robot, tasks)


def written(folder, episodes, spec=SPEC):
    write_dataset(folder, spec, episodes)
    return folder


def sample(source, size=200, seed=0, **draw):
    return source.sample(Draw(size, **draw), 1, np.random.default_rng(seed))


@pytest.mark.parametrize("camera", ["video", "image"])
def test_one_dataset_gives_identical_samples_in_all_three_versions(tmp_path, camera):
    folders = [tiny.write_lerobot(tmp_path / v, v, camera) for v in ("v2.0", "v2.1", "v3.0")]
    batches = [sample(load(f).train, history=2, horizon=3, transitions=True) for f in folders]
    tiny.assert_same(batches[1], batches[0])
    tiny.assert_same(batches[2], batches[0])
    number, step = batches[0].observations[STATE].transpose(2, 0, 1)
    np.testing.assert_equal(batches[0].observations[CAMERA][..., 0, 0, 0], tiny.shade(number, step))


@pytest.fixture(scope="module")
def filmed(tmp_path_factory):
    first, second, third = tiny.episodes(FILMED)
    episodes = [first, replace(second, terminated=True), replace(third, final_observation=None)]
    return load(written(tmp_path_factory.mktemp("data"), episodes, FILMED))


@given(st.integers(1, 6), st.integers(1, 9), st.booleans())
def test_windows_stay_inside_their_episode(filmed, history, horizon, transitions):
    batch = sample(filmed.train, history=history, horizon=horizon, transitions=transitions)
    number, step = (batch.actions[:, :1] * 2).astype(int).transpose(2, 0, 1)  # [N, 1] each
    last, ahead = np.array(LENGTHS)[number] - 1, step + np.arange(horizon)
    np.testing.assert_equal(batch.actions, tiny.state(number, np.minimum(ahead, last)) / 2)
    np.testing.assert_equal(batch.padding, ahead > last)
    np.testing.assert_equal(batch.tasks, number[:, 0] % 2)
    # The last step of the third episode led nowhere that is known.
    assert set(batch.ids) == set(range(14 if transitions else 15))
    for shift, seen in enumerate([batch.observations, batch.next_observations][: 1 + transitions]):
        past = np.maximum(step + shift + np.arange(1 - history, 1), 0)
        shape = (200, history) if history > 1 else (200,)
        np.testing.assert_equal(seen[STATE], tiny.state(number, past).reshape(*shape, 2))
        shades = tiny.shade(number, past).reshape(shape)
        np.testing.assert_allclose(seen[CAMERA][..., 0, 0, 0], shades, atol=3)
    if transitions:
        np.testing.assert_equal(batch.rewards, step[:, 0])
        np.testing.assert_equal(batch.terminated, ((number == 1) & (step == last))[:, 0])


@pytest.mark.parametrize("cache_bytes", [0, 3 * 16 * 24 * 3, 1 << 20])
def test_samples_depend_on_neither_the_cache_nor_prefetching(tmp_path, cache_bytes):
    tiny.write_lerobot(tmp_path, "v3.0", "video")
    plain, other = load(tmp_path).train, load(tmp_path, cache_bytes=cache_bytes).train
    for seed in range(5):
        other.prefetch(Draw(4, history=2), 1, np.random.default_rng(seed + 1))
        tiny.assert_same(sample(other, 4, seed, history=2), sample(plain, 4, seed, history=2))
    other.close()


class CountingClip(Clip):
    def __init__(self):
        self.decoded, self.may_start = [], threading.Event()

    def pictures(self, steps):
        assert self.may_start.wait(60)
        self.decoded += steps
        return ((step, lambda step=step: np.full((10, 10, 1), step, np.uint8)) for step in steps)


def test_the_cache_decodes_in_the_background_once_and_keeps_to_its_size():
    cache, clip = PictureCache(capacity=350), CountingClip()
    places = [(clip, step) for step in range(9)]
    cache.warm(places, picture_bytes=100)  # returns although no picture can be decoded yet
    clip.may_start.set()
    assert cache.get(places[:3])[:, 0, 0, 0].tolist() == clip.decoded == [0, 1, 2]
    assert cache.get(places)[:, 0, 0, 0].tolist() == clip.decoded == list(range(9))
    assert cache.held_bytes == 300
    cache.close()


def test_validation_is_whole_episodes_and_statistics_leave_them_out(tmp_path):
    folder = written(tmp_path, [tiny.episode(number, 4) for number in range(20)])
    data = load(folder, validation_share=0.25)
    train, held = (
        {int(source.episode(n).observations[STATE][0, 0]) for n in range(source.episode_count)}
        for source in (data.train, data.validation)
    )
    assert (len(held), train | held, len(data.train)) == (5, set(range(20)), 60)
    assert set(sample(data.validation).observations[STATE][:, 0]) == held
    summary = pickle.loads(pickle.dumps(data.summary))
    assert (summary.episodes, summary.frames, summary.return_mean) == (20, 80, 6)
    np.testing.assert_allclose(summary.statistics[STATE].mean, [np.mean([*train]), 1.5])
    np.testing.assert_allclose(summary.statistics["action"].std[0], np.std([*train]) / 2)
    splits = [load(folder, seed=s, validation_share=0.25).validation.ids.tolist() for s in (0, 1)]
    assert data.validation.ids.tolist() == splits[0] != splits[1]
    assert load(folder, validation_share=0.01).validation is None


def test_tasks_follow_the_run_and_keep_an_episode_to_train_on(tmp_path):
    tasks = [Task("idle"), Task("pull", {"force": 2})]
    data = load(tiny.write_lerobot(tmp_path), tasks=tasks, validation_share=0.9)
    assert data.tasks == (*tasks, Task("push"))
    assert data.train.of_task(0) is None
    pull = data.train.of_task(1)
    assert (len(pull), set(sample(pull).tasks), pull.episode(0).task.id) == (3, {1}, "pull")


def test_datasets_are_mixed_by_weight_or_else_by_size(tmp_path):
    small = written(tmp_path / "small", [tiny.episode(1, 2)])
    large = written(tmp_path / "large", [tiny.episode(2, 8)])
    for weights, share in ((None, 0.2), ((3, 1), 0.75)):
        batch = sample(load(small, large, weights=weights).train, 5000)
        assert (batch.observations[STATE][:, 0] == 1).mean() == pytest.approx(share, abs=0.02)


def test_joints_are_put_in_the_robots_order_by_name(tmp_path):
    joints = Feature((2,), names=("lift.pos", "turn.pos"))
    robot = replace(SPEC, observations={STATE: joints, "observation.x": joints}, action=joints)
    folder = tiny.write_lerobot(tmp_path, camera="video")
    with pytest.raises(InputError, match=r"lacks turn.pos.*data.rename"):
        load(folder, robot=robot)
    data = load(folder, robot=robot, rename=("pan:turn",))
    assert (data.spec, data.features) == (robot, (STATE,))
    assert any("observation.x" in finding for finding in data.findings)
    batch = data.train.gather(np.array([14]), Draw())
    assert (batch.observations[STATE].tolist(), batch.actions.tolist()) == ([[6, 2]], [[[3, 1]]])


def test_two_datasets_are_matched_by_name_and_need_the_same_cameras(tmp_path):
    first, second = (
        tiny.write_lerobot(tmp_path / "a", camera="video"),
        tiny.write_lerobot(tmp_path / "b"),
    )
    tiny.edit_feature(second, "action", names=["lift", "pan"])
    with pytest.raises(InputError, match=r"b lacks the camera .*data.cameras=\[\]"):
        load(first, second)
    batch = load(first, second, cameras=()).train.gather(np.array([14, 29]), Draw())
    assert batch.actions[:, 0].tolist() == [[1, 3], [3, 1]]


@pytest.fixture(scope="module")
def arms(tmp_path_factory):
    """One motion within 80 degrees, read from servo ticks in each of LeRobot's units."""
    ticks = np.cumsum(np.random.default_rng(0).integers(-1, 4, (800, 2)), axis=0)
    scales = {"degrees": 360 / 4095, "normalized": 200 / np.array([2400, 2100]), "radians": 1 / 652}
    root = tmp_path_factory.mktemp("arms")
    for unit, scale in scales.items():
        joints = np.float32(ticks * scale)
        written(root / unit, [tiny.episode(0, 800, observations={STATE: joints}, actions=joints)])
    return root


@pytest.mark.parametrize(
    ("one", "other"), [("degrees", "radians"), ("degrees", "normalized"), ("normalized", "radians")]
)
def test_mixed_units_are_caught_unless_the_user_knows_better(arms, one, other):
    with pytest.raises(InputError, match=f"{one} is in {one} .*{other} is in {other} .*data.units"):
        load(arms / one, arms / other)
    with pytest.raises(InputError, match=r"The units of .* differ"):
        load(arms / one, arms / other, units=(one, other))
    assert load(arms / one, arms / other, units=("degrees",) * 2).spec.action.units == ("deg",) * 2


def test_units_are_checked_against_the_robot(arms):
    robot = replace(SPEC, action=replace(SPEC.action, units=("deg", "deg")))
    assert load(arms / "degrees", robot=robot).findings == ()
    with pytest.raises(InputError, match=r"is in normalized .* the robot tiny is in degrees"):
        load(arms / "normalized", robot=robot)


def test_mixed_rates_are_caught_unless_allowed(tmp_path):
    folder, robot = tiny.write_lerobot(tmp_path), replace(SPEC, fps=30)
    with pytest.raises(InputError, match=r"10 fps.*30 fps.*data.allow_mixed_rates=true"):
        load(folder, robot=robot)
    assert "rates differ" in load(folder, robot=robot, allow_mixed_rates=True).findings[0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"weights": (1, 2)}, "data.weights has 2 entries"),
        ({"weights": (0,)}, "above 0"),
        ({"validation_share": 1}, "below 1"),
        ({"cameras": ("tpo",)}, f"Did you mean {CAMERA}"),
        ({"rename": ("pann:turn",)}, "Did you mean pan"),
        ({"robot": replace(SPEC, action=Feature((3,)))}, r"shape \[2\] .* \[3\] for the robot"),
        ({"robot": replace(SPEC, action=Feature((2,), "int64", choices=(9, 9)))}, "whole numbers"),
        ({"robot": SPEC, "cameras": ("top",)}, "the robot tiny has only"),
    ],
)
def test_settings_that_cannot_work_say_why(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        load(tiny.write_lerobot(tmp_path, camera="image"), **settings)


def test_a_real_dataset_loads_with_its_camera(samples):
    data = load(
        samples / "datasets/gr1_pick_place_v20", cameras=("ego_view",), validation_share=0.1
    )
    assert (data.summary.frames, data.validation.episode_count) == (2096, 1)
    assert (data.summary.statistics["action"].std == 0).sum() == 25
    assert sample(data.train, 2).observations["observation.images.ego_view"].shape == (
        2,
        256,
        256,
        3,
    )
    data.close()


def test_an_idle_joints_flicker_is_not_magnified(tmp_path):
    steps = np.arange(40)
    readings = np.float32([steps * 2, 10 + 0.088 * (steps % 2), steps % 2]).T
    spec = replace(SPEC, observations={STATE: Feature((3,))})
    episode = replace(tiny.episode(0, 40), observations={STATE: readings}, final_observation=None)
    moving, idle, flag = load(written(tmp_path, [episode], spec)).summary.statistics[STATE].std
    assert (idle, flag) == (moving, 0.5)


def test_demonstrations_that_earn_nothing_are_noted(tmp_path):
    unpaid = [replace(e, rewards=np.zeros(len(e), np.float32)) for e in tiny.episodes()]
    folders = written(tmp_path / "paid", tiny.episodes()), written(tmp_path / "unpaid", unpaid)
    assert load(*folders).summary.unrewarded == (str(tmp_path / "unpaid"),)


def test_episodes_are_chosen_for_each_dataset(tmp_path):
    folders = [tiny.write_lerobot(tmp_path / name) for name in "ab"]
    chosen = load(*folders, episodes=(("1-2",), (0,)))
    assert chosen.summary.frames == sum(LENGTHS)
    with pytest.raises(InputError, match=r"data\.episodes.*7"):
        load(folders[0], episodes=(7,))
