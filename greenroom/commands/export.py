"""Write a saved policy as ONNX, with its normalisers inside.

usage: python -m launch export checkpoint=PATH [output=FILE]

  checkpoint   a run folder (its final policy), RUN/best, or a checkpoint
  output       the file to write; policy.onnx in the working folder by default

The model takes a batch of each raw observation feature, by name, and gives `action` in the
robot's units. It is run with onnxruntime and compared with torch before it is written.
"""

import logging
from dataclasses import dataclass
from pathlib import Path

from greenroom.checkpoints.loading import load_snapshot
from greenroom.commands.arguments import parse_arguments
from replay.durable import write_durably
from robots.errors import InputError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settings:
    checkpoint: Path
    output: Path = Path("policy.onnx")


def main(arguments: list[str]) -> None:
    settings = parse_arguments(Settings, arguments)
    snapshot = load_snapshot(settings.checkpoint)
    if settings.output.exists():
        raise InputError(f"output={settings.output} already exists, and is never overwritten.")

    from policies.export import to_onnx  # after the checks, because torch takes seconds to load

    model, difference = to_onnx(snapshot)
    settings.output.parent.mkdir(parents=True, exist_ok=True)
    write_durably(settings.output, model)
    log.info(
        "Wrote %s, which reads %s. Under onnxruntime its actions are within %.1e of torch's.",
        settings.output,
        ", ".join(snapshot.inputs),
        difference,
    )
