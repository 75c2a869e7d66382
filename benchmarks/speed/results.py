"""Medians and ratios, as a table and as a picture."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks.speed.watching import Figures
from benchmarks.speed.workloads import Workload

OURS, OURS_ON_GYM = "Greenroom", "Greenroom on Gymnasium's"
SB3, RLLIB = "Stable-Baselines3", "RLlib"
_COLOURS = {OURS: "#1f8a5b", OURS_ON_GYM: "#84c4a4", SB3: "#5d6773", RLLIB: "#a9b0b8"}


@dataclass(frozen=True)
class Results:
    workload: Workload
    runs: Mapping[str, Sequence[Figures]]
    physics: Sequence[float]

    def median(self, name: str, figure: str = "steps_per_second") -> float:
        return median(getattr(run, figure) for run in self.runs[name])

    def table(self) -> str:
        title, target = self.workload.title, self.workload.target
        rows = [
            [title, "steps/s", f"/ {SB3}", f"/ {RLLIB}", "of the physics", "first update"],
            ["---"] * 9,
        ]
        rows[0] += [f"return {target:g} after", "peak MB", f"/ {RLLIB}"]
        for name in self.runs:
            rate, reached = self.median(name), self.median(name, "to_target")
            memory = self.median(name, "megabytes")
            rows.append([name, f"{rate:,.0f}"])
            rows[-1] += [f"{rate / self.median(peer):.2f}" for peer in (SB3, RLLIB)]
            rows[-1] += [
                f"{rate / median(self.physics):.0%}",
                f"{self.median(name, 'first_update'):.1f} s",
                "never" if math.isinf(reached) else f"{reached:.0f} s",
                f"{memory:,.0f}",
                f"{memory / self.median(RLLIB, 'megabytes'):.2f}",
            ]
        rows.append(["the physics alone", f"{median(self.physics):,.0f}", *[""] * 7])
        return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def draw(results: Sequence[Results], path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    figure = Figure((9, 3), layout="constrained")
    for axes, found in zip(
        figure.subplots(1, len(results), squeeze=False)[0], results, strict=True
    ):
        rates = [found.median(name) for name in found.runs]
        bars = axes.bar(range(len(rates)), rates, color=[_COLOURS[name] for name in found.runs])
        axes.bar_label(bars, [f"{rate:,.0f}" for rate in rates], fontsize=9, padding=2)
        axes.set(title=found.workload.title, xticks=[], yticks=[], ylim=(0, 1.15 * max(rates)))
        axes.spines[["left", "top", "right"]].set_visible(False)
    keys = [Patch(color=colour, label=name) for name, colour in _COLOURS.items()]
    figure.legend(handles=keys, loc="outside lower center", ncols=4, frameon=False)
    figure.suptitle("PPO steps a second, on the same cores", fontweight="bold")
    figure.savefig(path, dpi=110)
