"""Medians and ratios, as a table and as a picture."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks.speed.watching import Figures
from benchmarks.speed.workloads import RLLIB, RSL_RL, SB3, SBX, Workload

OURS, OURS_ON_GYM = "Greenroom", "Greenroom on Gymnasium's"
_COLOURS = {
    OURS: "#1f8a5b",
    OURS_ON_GYM: "#84c4a4",
    SB3: "#3d4650",
    SBX: "#6f8fb3",
    RSL_RL: "#c39a62",
    RLLIB: "#b4bac1",
}


@dataclass(frozen=True)
class Results:
    workload: Workload
    runs: Mapping[str, Sequence[Figures]]
    physics: Sequence[float]

    def median(self, name: str, figure: str = "steps_per_second") -> float:
        return median(getattr(run, figure) for run in self.runs[name])

    def table(self) -> str:
        title, target = self.workload.title, self.workload.target
        fastest, physics = max(map(self.median, self.workload.peers)), median(self.physics)
        header = [title, "steps/s", "/ the fastest peer", "of the physics", "first update"]
        header += [*([] if target is None else [f"return {target:g} after"]), "peak MB"]
        rows = [header, ["---"] * len(header)]
        for name in self.runs:
            rate, reached = self.median(name), self.median(name, "to_target")
            rows.append([name, f"{rate:,.0f}", f"{rate / fastest:.2f}", f"{rate / physics:.0%}"])
            rows[-1].append(f"{self.median(name, 'first_update'):.1f} s")
            if target is not None:
                rows[-1].append("never" if math.isinf(reached) else f"{reached:.0f} s")
            rows[-1].append(f"{self.median(name, 'megabytes'):,.0f}")
        rows.append(["the physics alone", f"{physics:,.0f}", *[""] * (len(header) - 2)])
        return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def draw(results: Sequence[Results], path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    figure = Figure((11, 3), layout="constrained")
    for axes, found in zip(
        figure.subplots(
            1, len(results), squeeze=False, width_ratios=[len(r.runs) for r in results]
        )[0],
        results,
        strict=True,
    ):
        rates = [found.median(name) for name in found.runs]
        bars = axes.bar(range(len(rates)), rates, color=[_COLOURS[name] for name in found.runs])
        axes.bar_label(bars, [f"{rate / 1e3:.1f}" for rate in rates], fontsize=8, padding=2)
        axes.set(title=found.workload.title, xticks=[], yticks=[], ylim=(0, 1.15 * max(rates)))
        axes.spines[["left", "top", "right"]].set_visible(False)
    keys = [Patch(color=colour, label=name) for name, colour in _COLOURS.items()]
    figure.legend(handles=keys, loc="outside lower center", ncols=6, frameon=False)
    figure.suptitle("Thousands of PPO steps a second, on the same cores", fontweight="bold")
    figure.savefig(path, dpi=110)
