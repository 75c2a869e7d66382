"""What `check output=FILE.json` writes."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from replay.durable import write_durably
from robots.checks.findings import Findings
from robots.errors import InputError
from robots.json_files import read_json

FORMAT_VERSION = 1


def require_replaceable(path: Path) -> None:
    """An earlier report may be replaced. A calibration, which is JSON too, may not."""
    with suppress(OSError, ValueError, TypeError):
        if not path.exists() or not path.stat().st_size:
            return
        if {"format_version", "errors", "warnings"} <= set(read_json(path)):
            return
    raise InputError(f"output={path} exists, and is no report of `check`. Choose another name.")


def write_report(path: Path, findings: Findings, recording: Mapping[str, Any] | None) -> None:
    report = {
        "format_version": FORMAT_VERSION,
        "errors": findings.errors,
        "warnings": findings.warnings,
        "notes": findings.notes,
        "recording": recording,
    }
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_durably(path, f"{json.dumps(report, indent=1)}\n".encode())
    except OSError as error:
        findings.error(f"output={path} cannot be written: {error.strerror}.", "Choose another.")
