import pytest
import torch

from robots.spec import STATE
from tests.learner.bench import Bench
from tests.tasks import gym_words


@pytest.mark.parametrize(("weight", "comes_back"), [(0, False), (1, True)])
def test_a_mean_far_past_the_actions_range_comes_back_only_with_the_loss(weight, comes_back):
    bench = Bench(*gym_words("Counting", blind=True), f"learner={{lr:0.03,bounds_weight:{weight}}}")
    policy = bench.algorithm.policy
    policy.trunk[-1].bias.data.fill_(5.0)
    bench.run(4)
    assert (policy.outputs({STATE: torch.zeros(1, 1)}).abs().item() < 2) == comes_back


def test_choices_have_no_bounds_to_keep():
    (metrics,) = Bench("+exp=cartpole", "learner.bounds_weight=1").run(1)
    assert "learner/bounds_loss" not in metrics
