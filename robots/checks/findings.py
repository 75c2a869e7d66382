"""What `check` has found, each thing with its remedy."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from robots.errors import InputError
from robots.terminal import say


@dataclass
class Findings:
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what will be done, and what was measured

    def note(self, fact: str) -> None:
        self.notes.append(fact)

    def error(self, problem: str, remedy: str) -> None:
        self.errors.append(f"{problem}\n    {remedy}")

    def warn(self, problem: str, remedy: str) -> None:
        self.warnings.append(f"{problem}\n    {remedy}")

    @contextmanager
    def catching(self, remedy: str) -> Iterator[None]:
        """Note bad input and go on, so that everything is listed at once."""
        try:
            yield
        except InputError as error:
            self.error(str(error), remedy)

    def report(self) -> None:
        """Print them all, and raise InputError if any is an error."""
        for note in self.notes:
            say(note, flush=True)
        for label, found in (("error", self.errors), ("warning", self.warnings)):
            for finding in dict.fromkeys(found):  # two arms can have the same
                say(f"{label}: {finding}", flush=True)
        if self.errors:
            count = f"{len(self.errors)} error{'s' * (len(self.errors) > 1)}"
            raise InputError(f"The check found {count}. Nothing has moved.")
