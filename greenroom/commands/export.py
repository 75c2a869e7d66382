"""Write a saved policy as ONNX, or as a folder for LeRobot, with its normalisers.

usage: python -m launch export checkpoint=PATH [format=onnx|lerobot] [output=PATH]

  checkpoint   a run folder (its final policy), RUN/best, or a checkpoint
  format       onnx (the default) for the built-in networks; lerobot for LeRobot's policies
  output       what to write; policy.onnx or pretrained_model in the working folder by default
  policy.rename, policy.options.KEY   changes to one of LeRobot's; see docs/lerobot-policies.md

The ONNX model takes a batch of each raw observation feature, by name, and gives `action` in the
robot's units. A recurrent policy also takes `memory` and gives `next_memory`. The model is run with
onnxruntime and compared with torch before it is written.

example: python -m launch export checkpoint=runs/act format=lerobot output=my_act
"""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from greenroom.checkpoints.loading import load_saved_policy
from greenroom.checkpoints.policy_changes import policy_words
from greenroom.config.overrides import parse_arguments
from policies.snapshot import Snapshot
from replay.datasets.new_folder import new_folder
from replay.durable import write_durably
from robots.errors import InputError
from robots.task import Task

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ExportArguments:
    checkpoint: Path
    format: Literal["onnx", "lerobot"] = "onnx"
    output: Path | None = None


def main(arguments: list[str]) -> None:
    changes = policy_words(arguments)
    settings = parse_arguments(ExportArguments, [word for word in arguments if word not in changes])
    saved = load_saved_policy(settings.checkpoint, changes)
    snapshot, for_lerobot = saved.snapshot, settings.format == "lerobot"
    output = settings.output or Path("pretrained_model" if for_lerobot else "policy.onnx")

    from policies.policy import Policy  # after the checks, because torch takes seconds to load

    fitting = snapshot.policy.resolve(Policy).export_format  # type: ignore[type-abstract]
    if settings.format != fitting:
        remedy = f"Set format={fitting}." if fitting else "Run it with greenroom.load_policy."
        raise InputError(f"format={settings.format} cannot hold {snapshot.policy.target}. {remedy}")
    if for_lerobot:
        _write_for_lerobot(snapshot, output)
    else:
        _write_onnx(snapshot, [*saved.origin.tasks().values()], output)


def _write_for_lerobot(snapshot: Snapshot, output: Path) -> None:
    with new_folder(output) as partial:
        from policies.lerobot.pretrained import write_pretrained  # takes seconds to load

        write_pretrained(snapshot, partial)
    log.info("Wrote %s, which reads %s.", output, ", ".join(snapshot.inputs))


def _write_onnx(snapshot: Snapshot, tasks: list[Task], output: Path) -> None:
    if output.exists():
        raise InputError(f"output={output} already exists, and is never overwritten.")

    import onnx

    from policies.export import to_onnx

    model, difference = to_onnx(snapshot, tasks)
    output.parent.mkdir(parents=True, exist_ok=True)
    write_durably(output, model)
    log.info(
        "Wrote %s, which reads %s. Under onnxruntime its actions are within %.1e of torch's.",
        output,
        ", ".join(entry.name for entry in onnx.load_from_string(model).graph.input),
        difference,
    )
