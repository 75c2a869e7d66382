"""Counts failures of each piece of work, so that retrying comes to an end."""

from collections import defaultdict
from collections.abc import Hashable

from robots.errors import RunError


class RetryCounter:
    def __init__(self, retries: int) -> None:
        self._most = retries
        self._errors: dict[Hashable, list[Exception]] = defaultdict(list)

    def add(self, work: Hashable, error: Exception) -> None:
        """Raises the first error once the retries are spent: later ones tend to be its echoes."""
        errors = self._errors[work]
        errors.append(error)
        if len(errors) > self._most:
            raise RunError(
                f"gave up after {len(errors)} failures in a row (faults.retries={self._most}). "
                f"The first: {errors[0]}"
            )

    def clear(self, work: Hashable) -> None:
        self._errors.pop(work, None)

    def patience(self, work: Hashable) -> float:
        """Doubles with each failure, in case the work was only slow."""
        return 2 ** len(self._errors.get(work, ()))
