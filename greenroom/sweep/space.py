"""A sweep's words, and the runs that they stand for."""

import itertools
import math
from collections.abc import Iterable, Sequence

from greenroom.config.overrides import Interval, key_of, sweep_interval, sweep_values
from greenroom.config.schema import MOST_RUNS
from robots.errors import InputError


class Space:
    def __init__(self, words: Sequence[str]) -> None:
        self.settings = [word for word in words if key_of(word).partition(".")[0] == "sweep"]
        self.words = [word for word in words if word not in self.settings]
        self.intervals: dict[str, Interval] = {}  # these and the choices by their word
        self.choices: dict[str, list[str]] = {}
        for word in self.words:
            if interval := sweep_interval(word):
                self.intervals[word] = interval
            elif (values := sweep_values(word)) != [word]:
                self.choices[word] = values

    @property
    def swept_keys(self) -> set[str]:
        return {key_of(word) for word in (*self.intervals, *self.choices)}

    def grid(self) -> list[list[str]]:
        """Every combination, with each interval at its start."""
        choices = [self._values(word) for word in self.words]
        if math.prod(map(len, choices)) > MOST_RUNS:
            raise InputError(
                f"{' '.join(self.choices)} makes more runs than a sweep's limit, {MOST_RUNS:,}."
            )
        return [list(job) for job in itertools.product(*choices)]

    def first(self) -> list[str]:
        return [self._values(word)[0] for word in self.words]

    def _values(self, word: str) -> list[str]:
        if word in self.intervals:
            return [with_value(word, self.intervals[word].low)]
        return self.choices.get(word, [word])


def with_value(word: str, number: float) -> str:
    """To four digits, which a person can read and type again."""
    return f"{word.partition('=')[0]}={number if isinstance(number, int) else f'{number:.4g}'}"


def merged(words: Iterable[str], changes: Sequence[str]) -> list[str]:
    """Each change takes the place of the word with its key, or else comes last."""
    by_key = {key_of(word): word for word in changes}
    kept = [by_key.get(key_of(word), word) for word in words]
    return [*kept, *(word for word in by_key.values() if word not in kept)]
