"""The one notion of a task."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Task:
    """An id, and parameters (JSON values) that the robot reads when an episode starts."""

    id: str
    params: Mapping[str, Any] = field(default_factory=dict)


DEFAULT_TASK = Task("default")
