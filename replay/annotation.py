"""Steps that are rewritten on their way into a table, such as with a learned reward."""

from collections.abc import Callable, Iterable, Sequence

from replay.rollout import Rollout
from replay.step_columns import steps_of
from replay.step_table import StepTable
from replay.table import DEMONSTRATIONS, Draw, TableSettings

type Annotator = Callable[[Rollout], Rollout | None]  # None if no step of it is of use

_LINK_BYTES = 8  # that a table adds to a step


def annotated(rollouts: Iterable[Rollout], annotators: Sequence[Annotator]) -> Iterable[Rollout]:
    for annotate in annotators:
        rollouts = filter(None, map(annotate, rollouts))
    return rollouts


def table_of(rollouts: Iterable[Rollout], most_steps: int, draw: Draw) -> StepTable | None:
    """Recorded steps in memory, in a table that is large enough."""
    table = None
    for rollout in rollouts:
        steps = steps_of(rollout, draw)
        if table is None:
            size = most_steps * (sum(column[:1].nbytes for column in steps.values()) + _LINK_BYTES)
            settings = TableSettings("uniform", 2 * size, "none", shares_frames=True)
            table = StepTable(DEMONSTRATIONS, settings)
        table.insert(steps)
    return table
