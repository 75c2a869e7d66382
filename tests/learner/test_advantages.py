import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from learner.advantages import advantages
from robots.spec import STATE
from tests.rollouts import numbered_rollout


def estimate(rollout, gamma, lam):
    """With the value of an observation taken to be the observation."""
    values, finals = rollout.observations[STATE][..., 0], rollout.final_observations[STATE][:, 0]
    return advantages(rollout, values, finals, gamma, lam)


def test_a_time_limit_bootstraps_from_the_final_observation_and_a_true_ending_from_nothing():
    rollout = numbered_rollout(10, 3, truncated=[(0, 0)], terminated=[(1, 0)])
    wanted = [10 + 0.5 * 10.5 - 10, 11 + 0 - 11, 12 + 0.5 * 13 - 12]
    assert estimate(rollout, gamma=0.5, lam=1)[:, 0].tolist() == wanted


@given(
    st.lists(st.sampled_from("...TL"), min_size=1, max_size=12), st.floats(0, 1), st.floats(0, 1)
)
def test_advantages_are_the_papers_sum_of_errors_within_an_episode(ends, gamma, lam):
    places = {kind: [(t, 0) for t, end in enumerate(ends) if end == kind] for kind in "TL"}
    rollout = numbered_rollout(0, len(ends), terminated=places["T"], truncated=places["L"])
    errors = [gamma * {".": t + 1, "L": t + 0.5, "T": 0}[end] for t, end in enumerate(ends)]
    wanted = []
    for first in range(len(ends)):
        last = next((t for t in range(first, len(ends)) if ends[t] != "."), len(ends) - 1)
        wanted.append(sum((gamma * lam) ** (t - first) * errors[t] for t in range(first, last + 1)))
    np.testing.assert_allclose(estimate(rollout, gamma, lam)[:, 0], wanted, atol=1e-4)


def test_a_ragged_column_gives_each_kept_step_its_true_successor():
    rollout = numbered_rollout(0, 4, width=2, terminated=[(1, 1)])
    keep = np.ones((4, 2), bool)
    keep[2, 0] = False
    ragged = rollout.keeping(keep)
    assert ragged.rewards[:, 0].tolist() == [0, 2, 6, 1, 3, 5, 7]
    assert ragged.next_observations()[STATE].ravel().tolist() == [2, 4, 8, 3, 3.5, 7, 9]
    assert ragged.truncated[:, 0].tolist() == [0, 1, 1, 0, 0, 0, 1]
    assert ragged.terminated[:, 0].tolist() == [0, 0, 0, 0, 1, 0, 0]
