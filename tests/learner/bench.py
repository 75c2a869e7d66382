from actors.shard import Shard
from greenroom.planning.plans import make_plans
from greenroom.run.request import new_config
from learner.service import Learner
from policies.runner import PolicyRunner
from replay.queue import LocalHandle, RolloutRef

SMALL = ["rollout.envs=8", "rollout.shard_size=8", "rollout.steps=16"]
MINIBATCH = "learner.minibatch_size=64"


class Bench:
    """A learner and one shard, with no lag."""

    def __init__(self, *overrides):
        sizes = SMALL if "learner=sac" in overrides else [*SMALL, MINIBATCH]
        plans = make_plans(new_config([*sizes, *overrides]), None)
        self.learner = Learner(plans.learner)
        self.algorithm = self.learner.algorithm
        self.shard = Shard(plans.shards, 0, PolicyRunner(self.learner.ready().snapshot))
        self.shard.begin(None)

    def collect(self):
        return self.shard.collect(self.learner.ready().snapshot)[0]

    def learn(self, rollout, progress=0.0):
        return self.learner.update(LocalHandle({"rollouts": [RolloutRef.of(rollout)]}), 1, progress)

    def run(self, rounds):
        return [self.learn(self.collect(), index / rounds).metrics for index in range(rounds)]
