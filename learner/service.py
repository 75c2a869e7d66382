"""The learner: any algorithm, with seeding, devices, saving and a guard against divergence."""

import time
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch

from learner.algorithm import Algorithm, Result, Round, Setup
from learner.devices import choose_device, gains_from_gpu
from learner.hooks import Hooks, mean_metrics
from learner.idle_cores import IdleCores
from learner.optimiser_state import PREFIX, restore_optimisers, save_optimisers
from learner.plan import LearnerPlan, LearnerState, Readiness, UpdateResult
from learner.team import DistributedTeam, Team
from policies.image_encoders import load_pretrained
from policies.policy import build_policy, restore_policy, to_arrays, to_tensors
from replay.queue import Handle
from replay.rollout import Rollout
from replay.service import Served
from replay.table import Batch
from robots.allocator import keep_freed_memory
from robots.errors import InputError, RunError, suggest
from robots.seeds import derive_rng, derive_seed
from robots.spec import Arrays

_POLICY = "policy."


class Learner:
    def __init__(self, plan: LearnerPlan, state: LearnerState | None = None) -> None:
        keep_freed_memory()
        self._plan = plan
        self._version = state.snapshot.version if state else 0
        self._idle_since: float | None = None
        self._idle = IdleCores()
        self._pin("initialise", self._version)
        start = state.snapshot if state else plan.initial
        policy = restore_policy(start) if start else build_policy(plan.policy, plan.spec)
        if plan.data and not start:
            policy.fit(plan.data.statistics)
        self._gains_from_gpu = gains_from_gpu(policy)
        device = choose_device(plan.device, plan.gpu_reserved and self._gains_from_gpu)
        given = plan.inherited, plan.tables, plan.data, plan.spec, plan.rehearsal_share
        self._team = DistributedTeam(plan.team, device) if plan.team else Team()
        more = plan.keeps_critic, plan.augmented, plan.marginal, self._team
        setup = Setup(policy.to(device), device, *given, *more)
        self.algorithm: Algorithm = plan.algorithm.build(Algorithm, setup)
        for table in self.algorithm.draws().keys() - plan.tables:
            raise InputError(
                f"{plan.algorithm.target} reads the table '{table}', which `replay` and `data` do "
                f"not give it. {suggest(table, plan.tables)}"
            )
        if plan.data and not plan.data.has_actions and self.algorithm.reads_demonstrated_actions:
            raise InputError(
                "data.actions=false, but this learner reads the demonstrations' actions. An "
                "adversarial one with learner.discriminator.state_only=true does not."
            )
        if plan.team:
            _require_data_parallel(self.algorithm, plan.team.size)
        if state:
            weights = {_POLICY + key: value for key, value in state.snapshot.weights.items()}
            own = {k: v for k, v in state.arrays.items() if not k.startswith(PREFIX)}
            self.algorithm.load_state_dict(to_tensors(own | weights))
            restore_optimisers(self.algorithm, state.arrays)
        elif plan.kept is not None:
            self._take_over(plan.kept)
        load_pretrained(self.algorithm)

    def join(self, address: str, heard: Mapping[str, bytes]) -> tuple[bool, dict[str, bytes]]:
        assert isinstance(self._team, DistributedTeam)
        return self._team.join(address, heard)

    def ready(self) -> Readiness:
        snapshot = self.algorithm.policy.snapshot(self._version)
        device = str(self.algorithm.device)
        return Readiness(snapshot, self.algorithm.draws(), device, self._gains_from_gpu)

    def update(self, data: Handle[Served], updates: int, progress: float) -> UpdateResult:
        """One round. Nothing has changed if its data cannot be fetched."""
        start = time.perf_counter()
        team = self._team
        with team.together():
            served = data.open()
            rollouts = {
                name: [ref.rollout.open() for ref in _share(value, team)]
                for name, value in served.items()
                if isinstance(value, list)
            }
        batches = {name: value for name, value in served.items() if isinstance(value, Batch)}
        metrics, priorities = {}, {}
        if updates:
            result = self._learn(self._version, progress, updates, rollouts, batches)
            metrics = {f"learner/{name}": float(value) for name, value in result.metrics.items()}
            for name, values in result.priorities.items():  # a sequence goes by its last step
                priorities[name] = batches[name].ids.reshape(len(values), -1)[:, -1], values
        return self._end_round(start, updates, metrics, priorities)

    def update_offline(self, data: Handle[Served], updates: range, budget: int) -> UpdateResult:
        """Each update is a round to the algorithm, so how they are grouped changes no weight."""
        start = time.perf_counter()
        with self._team.together():
            served, draws = data.open(), self.algorithm.draws()
        results = []
        for position, update in enumerate(updates):
            batches = {}
            for name, batch in served.items():
                assert isinstance(batch, Batch)
                size = draws[name].size
                if not draws[name].every:
                    batches[name] = batch[position * size : (position + 1) * size]
                elif update == updates[-1]:
                    batches[name] = batch
            results.append(self._learn(update, update / budget, 1, {}, batches).metrics)
        metrics = {f"learner/{name}": value for name, value in mean_metrics(results).items()}
        return self._end_round(start, len(updates), metrics, {})

    def state(self, with_frozen: bool = True) -> LearnerState:
        rest = {k: v for k, v in self.algorithm.state_dict().items() if not k.startswith(_POLICY)}
        arrays = to_arrays(rest) | save_optimisers(self.algorithm)
        snapshot = self.algorithm.policy.snapshot(self._version)
        return LearnerState(snapshot if with_frozen else snapshot.without_frozen(), arrays)

    def _take_over(self, kept: Arrays) -> None:
        """Another run's critics and optimisers, with this run's rates."""
        own = {k: v for k, v in self.algorithm.state_dict().items() if not k.startswith(_POLICY)}
        theirs = {key: value for key, value in kept.items() if not key.startswith(PREFIX)}
        for key in sorted(own.keys() | theirs.keys()):
            here, there = (list(d[key].shape) if key in d else "absent" for d in (own, theirs))
            if here != there:
                raise InputError(
                    f"learner.keep_critic needs the learner that init_from's run had, but {key} "
                    f"is {there} there and {here} here. Give the same algorithm, critic and "
                    "observations, or start with a new critic."
                )
        for key in self.algorithm.schedule_state:
            del theirs[key]
        self.algorithm.load_state_dict(to_tensors(theirs), strict=False)
        restore_optimisers(self.algorithm, kept, with_rates=False)

    def _learn(
        self,
        index: int,
        progress: float,
        updates: int,
        rollouts: dict[str, list[Rollout]],
        batches: dict[str, Batch],
    ) -> Result:
        # Each learner's dropout and noise are its own.
        self._pin(f"update {self._team.rank}" if self._team.rank else "update", index)
        rng = derive_rng(self._plan.seed, "update", index)
        if self._plan.augmented:
            from learner.augmentation import Augmentation  # numba is slow to load

            chance = derive_rng(self._plan.seed, "augment", index)
            augment = Augmentation(self._plan.image_shift, self._plan.colour_jitter, chance)
            rollouts, batches = augment.rollouts(rollouts), augment.batches(batches)
        with np.errstate(over="ignore", invalid="ignore"):  # divergence is reported afterwards
            data = updates, rollouts, batches
            return self.algorithm.update(Round(index, progress, rng, *data, self._idle.count()))

    def _end_round(
        self,
        start: float,
        updates: int,
        metrics: dict[str, float],
        priorities: dict[str, tuple[np.ndarray, np.ndarray]],
    ) -> UpdateResult:
        self._align()
        self._require_finite()
        self._version += 1
        snapshot = self.algorithm.policy.snapshot(self._version).without_frozen()
        snapshot = replace(snapshot, weights={}) if self._team.rank else snapshot
        waited, self._idle_since = start - (self._idle_since or start), time.perf_counter()
        metrics["learner/seconds"] = busy = self._idle_since - start
        metrics["wait/learner_share"] = waited / (waited + busy)
        return UpdateResult(snapshot, updates, metrics, priorities)

    def _align(self) -> None:
        """A batch norm's statistics, or another processor's rounding, would set learners apart."""
        if self._team.size > 1:
            frozen = tuple(_POLICY + name for name in self.algorithm.policy.frozen_weights())
            state = self.algorithm.state_dict()
            self._team.copy_from_first(v for k, v in state.items() if not k.startswith(frozen))

    def _pin(self, purpose: str, index: int) -> None:
        """Fix all that torch's results depend on. In one process, others change it in between."""
        if torch.get_num_threads() != self._plan.threads:
            torch.set_num_threads(self._plan.threads)
        seed = derive_seed(self._plan.seed, purpose, index)
        torch.default_generator.manual_seed(seed)
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed(seed)

    def _require_finite(self) -> None:
        for name, value in self.algorithm.state_dict().items():
            if not np.isfinite(value.sum().item()):
                raise RunError(
                    f"training diverged: {name} is not finite. Lower learner.lr; the checkpoints "
                    "hold finite weights."
                )


def _share[T](items: list[T], team: Team) -> list[T]:
    return items[len(items) * team.rank // team.size : len(items) * (team.rank + 1) // team.size]


def _require_data_parallel(algorithm: Algorithm, count: int) -> None:
    if not vars(type(algorithm)).get("data_parallel"):
        raise InputError(
            f"learner.count={count} is for PPO and cloning, not {type(algorithm).__name__}. Set "
            "learner.count=1."
        )
    if any(hooks.own_parameters() for hooks in algorithm.modules() if isinstance(hooks, Hooks)):
        raise InputError(
            f"learner.count={count} cannot keep a loss term's own optimiser in step. Let its "
            "parameters be trained with the policy's, or set learner.count=1."
        )
