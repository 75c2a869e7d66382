"""What is wrong with a dataset that can still be read."""

from collections import Counter


class DatasetWarnings:
    """Warnings in the order found. Those of one kind are told once, with their number."""

    def __init__(self) -> None:
        self._first: dict[str, str] = {}
        self._counts: Counter[str] = Counter()

    def add(self, message: str, kind: str | None = None) -> None:
        if kind is None:
            self._first.setdefault(message, message)
        else:
            self._first.setdefault(kind, message)
            self._counts[kind] += 1

    def update(self, other: "DatasetWarnings") -> None:
        for kind, message in other._first.items():
            self._first.setdefault(kind, message)
        self._counts += other._counts

    def messages(self) -> tuple[str, ...]:
        return tuple(
            f"{message} ({self._counts[kind] - 1} more like it.)"
            if self._counts[kind] > 1
            else message
            for kind, message in self._first.items()
        )
