"""`learner.frozen`, and the cache of a frozen encoder's features."""

import numpy as np
import pytest
import torch

import greenroom
from greenroom.checkpoints.loading import load_snapshot
from learner.feature_cache import FeatureCache
from policies.dense_convolution import DenseWhenSmall
from replay.datasets.writer import write_dataset
from robots.errors import InputError
from tests.datasets import tiny
from tests.running import summary, train


def test_each_picture_is_encoded_once_and_alike_in_any_company():
    torch.manual_seed(0)
    layer, frames, shown = torch.nn.Conv2d(3, 8, 5), torch.rand(50, 3, 32, 32), []

    def encode(some):
        shown.append(len(some))
        return (layer(some),)

    cache = FeatureCache(1 << 30)
    (whole,) = cache.encoded("a", encode, frames)
    assert torch.equal(cache.encoded("a", encode, frames[[7, 7, 3]])[0], whole[[7, 7, 3]])
    assert shown == [32, 32]
    assert torch.equal(FeatureCache(1).encoded("a", encode, frames[41:44])[0], whole[41:44])
    torch.testing.assert_close(whole, layer(frames))
    assert not cache.encoded("b", lambda some: (0 * some,), frames)[0].any()


@pytest.mark.parametrize(("size", "stride"), [((1, 1), 1), ((2, 3), 1), ((2, 2), 2), ((5, 5), 1)])
def test_a_frozen_convolution_gives_what_it_gave(size, stride):
    torch.manual_seed(0)
    layer, x = torch.nn.Conv2d(4, 6, 3, stride, 1), torch.randn(7, 4, *size)
    wanted = layer(x)
    torch.testing.assert_close(DenseWhenSmall(layer)(x), wanted)


@pytest.fixture(scope="module")
def cloning(tmp_path_factory):
    data = tmp_path_factory.mktemp("data") / "filmed"
    write_dataset(data, tiny.FILMED, tiny.episodes(tiny.FILMED))
    return ["+exp=bc", f"data.paths=[{data}]", "learner.batch_size=4", "total_updates=4"]


@pytest.mark.slow
def test_a_frozen_backbone_stays_and_its_cache_changes_only_the_rounding(cloning, tmp_path):
    words = [*cloning, "policy=act", "learner.frozen=[backbone]", "checkpoint.every=2"]
    whole = train(tmp_path / "cached", *words)
    train(tmp_path / "plain", *words, "learner.feature_cache_bytes=0")
    halfway = min((tmp_path / "cached/checkpoints").glob("step_*"))
    before, after, plain = (
        load_snapshot(path).weights for path in (halfway, tmp_path / "cached", tmp_path / "plain")
    )
    moved = {key for key in after if not np.array_equal(before[key], after[key])}
    assert moved and not any("backbone" in key for key in moved)
    for key in moved:
        np.testing.assert_allclose(after[key], plain[key], atol=2e-5)
    greenroom.train([f"resume={halfway}"])
    assert summary(tmp_path / "cached")["weights_sha256"] == whole["weights_sha256"]


def test_actors_without_torch_keep_a_frozen_layer(tmp_path):
    words = ["robot=so101_reach", "learner=dagger", "expert=so101_reach", "eval=none"]
    words += ["rollout={envs: 2, shard_size: 2, steps: 8}", "replay.updates_per_round=2"]
    assert train(tmp_path, *words, "total_steps=64", "learner.frozen=[trunk.0]")["steps"] == 64


@pytest.mark.parametrize(
    ("names", "message"), [("[backbone]", "no backbone. It has encoder"), ("['*']", "nothing to")]
)
def test_names_that_match_nothing_or_everything_are_refused(names, message, cloning, tmp_path):
    words = ["policy=act"] * (names != "[backbone]")
    with pytest.raises(InputError, match=message):
        train(tmp_path / "run", *cloning, *words, f"learner.frozen={names}")
