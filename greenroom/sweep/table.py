"""The table that a sweep ends with: its runs, named by what differs, the best first."""

import math

from greenroom.checkpoints.run_folder import read_summary
from greenroom.config.schema import EvalSettings
from greenroom.sweep.folder import SweepFolder, differing_keys, label


def table(folder: SweepFolder, scoring: EvalSettings) -> str:
    runs, ranked = folder.record.runs, []
    keys, sign = differing_keys(runs), -1 if scoring.better == "higher" else 1
    for run in runs:
        summary, scores = read_summary(folder.path / run.folder), folder.scores(run, scoring.metric)
        score = scores[max(scores)] if scores else None
        status = "stopped early" if run.stopped_early else summary.get("status", "not begun")
        cells = [run.folder, label(run, keys), status, f"{summary.get('steps', 0):,}"]
        cells.append("" if score is None else f"{score:.5g}")
        ranked.append((math.inf if score is None else sign * score, cells))
    rows = [["run", "settings", "status", "length", scoring.metric]]
    rows += [cells for _, cells in sorted(ranked, key=lambda entry: entry[0])]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = (zip(row, "<<<>>", widths, strict=True) for row in rows)
    return "\n".join("  ".join(f"{c:{side}{w}}" for c, side, w in line).rstrip() for line in lines)
