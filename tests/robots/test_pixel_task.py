import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

TASK = "robots.pixel_task:PixelReach-v0"


def red_spot(image):
    """Its centre of brightness, x and y from -1 to 1."""
    red, centres = image[..., 0] / image[..., 0].sum(), (np.arange(32) + 0.5) / 16 - 1
    return np.array([red.sum(axis=0) @ centres, red.sum(axis=1) @ centres])


def test_it_passes_gymnasiums_own_checks():
    check_env(gymnasium.make(TASK, render_mode="rgb_array").unwrapped)


@pytest.mark.parametrize(("looks", "lowest", "highest"), [(True, 1, 1), (False, 0, 0.15)])
def test_it_is_solved_by_looking_and_not_from_the_state(looks, lowest, highest):
    env, successes = gymnasium.make(TASK), []
    for seed in range(40):
        observation, _ = env.reset(seed=seed)
        truncated = False
        while not truncated:
            guess = red_spot(observation["image"]) if looks else np.zeros(2)
            observation, reward, _, truncated, info = env.step((guess - observation["state"]) / 0.2)
        successes.append(info["is_success"])
        miss = np.linalg.norm(red_spot(observation["image"]) - observation["state"])
        assert reward == pytest.approx(-miss, abs=0.03)

    assert lowest <= np.mean(successes) <= highest
