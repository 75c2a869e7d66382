"""The `marginal` section: the points that state-marginal matching is to cover."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from greenroom.config.staging import BUILT_IN
from replay.datasets.points import read_points
from replay.marginal import Marginal
from robots.errors import about
from robots.paths import user_path
from robots.settings.types import NonNegative, Positive
from robots.spec import RobotSpec


def _built_in(points: str) -> Path | None:
    return {path.stem: path for path in BUILT_IN.glob("points/*.csv")}.get(points)


def _absolute(points: str) -> str:
    return points if _built_in(points) else str(user_path(points).resolve())


@dataclass(frozen=True)
class MarginalSettings:
    points: Annotated[str, AfterValidator(_absolute)] | None = None
    features: tuple[str, ...] | None = None
    tolerance: Positive | None = None
    spread: NonNegative = 0.0

    def read(self, spec: RobotSpec) -> Marginal | None:
        if self.points is None:
            return None
        with about("marginal.points"):
            header, points = read_points(_built_in(self.points) or Path(self.points))
            return Marginal.of(spec, header, points, self.features, self.tolerance, self.spread)
