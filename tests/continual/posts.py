"""A point that must walk to a post which it cannot see, so that it has to be told the task."""

import gymnasium
import numpy as np
import yaml
from gymnasium import spaces

import greenroom
from replay.episode import Episode
from replay.journal import EpisodeJournal
from robots.recipe import Recipe
from robots.robot import Robot
from robots.task import Task

POSTS = {"left": -0.5, "right": 0.5, "far": 0.9}
ROBOT = ["robot=gym", "robot.id=tests.continual.posts:Posts-v0"]
PPO = ["rollout={envs:4,shard_size:4,steps:16}", "learner.minibatch_size=32", "total_steps=128"]


class Posts(gymnasium.Env):
    observation_space = spaces.Box(-9, 9, (1,))
    action_space = spaces.Box(-2, 2, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.steps = self.np_random.uniform(-1, 1, 1), 0
        self.post = (options or {}).get("post", 0.0)
        return self.position, {}

    def step(self, action):
        self.position, self.steps = self.position + action, self.steps + 1
        distance = abs(self.post - self.position[0])
        return self.position, -distance, False, self.steps == 2, {"is_success": distance < 0.25}


def task_words(*ids):
    listed = ",".join(f"{{id:{name},params:{{post:{POSTS[name]}}}}}" for name in ids)
    return [f"tasks.train=[{listed}]"]


def demonstrate(folder, task, seed=0):
    """Perfect steps, stored without `observation.task`."""
    spec = Recipe("robots.gym.GymRobot", {"id": ROBOT[1].partition("=")[2]}).build(Robot, 1).spec
    seen = np.random.default_rng(seed).uniform(-1, 1, (64, 1)).astype(np.float32)
    observations, post = {"observation.state": seen}, POSTS[task]
    episode = Episode("0", observations, post - seen, task=Task(task, {"post": post}))
    EpisodeJournal(folder, spec).add(episode)
    return folder


def run(run_dir, *words):
    ledger = f"experience.path={run_dir.parent / 'ledger.jsonl'}"
    place = [f"run_dir={run_dir}", ledger, "cluster=inline", "wandb.mode=disabled"]
    return greenroom.train([*place, *ROBOT, "eval.episodes=16", *words])


def cloned(run_dir, task, *words):
    data = demonstrate(run_dir.with_name(f"{run_dir.name}_data"), task)
    fresh = not any(word.startswith("init_from") for word in words)
    policy = ["policy.hidden=[16]", "tasks.condition=id"] if fresh else []
    sizes = ["learner=bc", "learner.batch_size=32", "learner.lr=2e-2", "total_updates=150"]
    return run(run_dir, *sizes, *policy, *task_words(task), f"data.paths=[{data}]", *words)


def successes(summary):
    return {task: score["success_rate"] for task, score in summary["eval"]["tasks"].items()}


def config_of(run_dir):
    return yaml.safe_load((run_dir / "config.yaml").read_text())


gymnasium.register("Posts-v0", Posts)
