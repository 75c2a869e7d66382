"""Optuna's samplers and pruners. The study lives in memory, and is rebuilt from the runs."""

from collections.abc import Mapping, Sequence
from typing import Any

from greenroom.config.overrides import key_of
from greenroom.config.schema import EvalSettings, SweepSettings
from greenroom.sweep.space import Space, with_value
from robots.errors import InputError

try:
    import optuna
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
    from optuna.trial import TrialState
except ImportError as error:
    raise InputError(
        "sweep.search and sweep.stop_early need Optuna: pip install 'greenroom[search]'"
    ) from error

_FINISHED_FIRST = 3  # runs, before the median of their scores stops any other


class Study:
    """Runs go by their numbers. One that lies outside the present space is not known to it."""

    def __init__(
        self, space: Space, settings: SweepSettings, scoring: EvalSettings, earlier: int
    ) -> None:
        """`earlier` runs exist already, whose random draws are not to be made again."""
        self._space, self._every = space, scoring.every or 1
        self._trials: dict[int, optuna.Trial] = {}
        self._reported: set[tuple[int, int]] = set()
        self._distributions: dict[str, Any] = {
            word: CategoricalDistribution(values) for word, values in space.choices.items()
        }
        for word, (low, high, log) in space.intervals.items():
            kind: Any = IntDistribution if isinstance(low, int) else FloatDistribution
            self._distributions[word] = kind(low, high, log=log)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        samplers, pruners, seed = optuna.samplers, optuna.pruners, settings.seed + earlier
        self._study = optuna.create_study(
            direction="maximize" if scoring.better == "higher" else "minimize",
            sampler=samplers.TPESampler(seed=seed, constant_liar=True)
            if settings.search == "tpe"
            else samplers.RandomSampler(seed),
            pruner={
                "median": pruners.MedianPruner(_FINISHED_FIRST),
                "halving": pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=3),
                None: pruners.NopPruner(),
            }[settings.stop_early],
        )

    def suggest(self, number: int) -> list[str]:
        """A new run's words."""
        self._trials[number] = trial = self._study.ask(self._distributions)
        words = {word: trial.params[word] for word in self._space.choices}
        words |= {word: with_value(word, trial.params[word]) for word in self._space.intervals}
        return [words.get(word, word) for word in self._space.words]

    def add(self, number: int, words: Sequence[str]) -> None:
        """A run whose words were chosen before."""
        own, chosen = {key_of(word): word for word in words}, dict[str, Any]()
        for word in self._space.words:
            theirs = own.get(key_of(word), "")
            if interval := self._space.intervals.get(word):
                try:
                    chosen[word] = type(interval.low)(theirs.partition("=")[2])
                except ValueError:
                    return
                if not interval.low <= chosen[word] <= interval.high:
                    return
            elif theirs not in self._space.choices.get(word, [word]):
                return
            elif word in self._space.choices:
                chosen[word] = theirs
        self._study.enqueue_trial(chosen)
        self._trials[number] = self._study.ask(self._distributions)

    def should_stop(self, number: int, scores: Mapping[int, float]) -> bool:
        """Runs are compared by how many of `eval.every` they have done."""
        verdict = False
        for step, score in sorted(scores.items()) if number in self._trials else ():
            if (place := (number, step // self._every))[1] and place not in self._reported:
                self._reported.add(place)
                self._trials[number].report(score, place[1])
                verdict = self._trials[number].should_prune()
        return verdict

    def end(self, number: int, scores: Mapping[int, float], finished: bool, pruned: bool) -> None:
        self.should_stop(number, scores)
        if trial := self._trials.pop(number, None):
            if finished and scores:
                self._study.tell(trial, scores[max(scores)])
            else:
                self._study.tell(trial, state=TrialState.PRUNED if pruned else TrialState.FAIL)
