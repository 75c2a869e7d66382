"""Greenroom trains robot policies on Ray."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from greenroom.process import shadowing

# Every worker imports this package, so the functions import what they need when called.
if TYPE_CHECKING:
    from greenroom.checkpoints.loaded_policy import LoadedPolicy

__all__ = ["load_policy", "train"]


def train(overrides: Sequence[str], config_dirs: Sequence[str | Path] = ()) -> dict[str, Any]:
    """Run what `python -m launch *overrides` runs, and return what `summary.json` holds.

    Raises `robots.errors.InputError` for bad input and `RunError` for a failure while running.
    The environment's variables are left as they were.
    """
    _require_own_packages()
    from unittest import mock

    if isinstance(overrides, str):
        raise TypeError(f"overrides must be a list of words, such as {overrides.split()}.")
    with mock.patch.dict(os.environ):  # around the imports too, since Gymnasium's sets a variable
        from greenroom.checkpoints.kept_modules import honouring_trust
        from greenroom.cli import show_log
        from greenroom.run import training

        show_log()
        with honouring_trust(overrides) as words:
            return training.train(words, [Path(folder) for folder in config_dirs])


def load_policy(
    path: str | Path, device: str = "cpu", trust_code: bool = False, overrides: Sequence[str] = ()
) -> LoadedPolicy:
    """The policy of a run folder (its final one), of `RUN/best` or of a checkpoint.

    With `trust_code`, the modules that the run folder keeps can be imported. `overrides` are words
    such as `policy.options.n_action_steps=5`, for a policy of LeRobot's.
    """
    _require_own_packages()
    from greenroom.checkpoints.kept_modules import modules_of
    from greenroom.checkpoints.loaded_policy import LoadedPolicy
    from greenroom.checkpoints.loading import load_saved_policy

    saved = load_saved_policy(path, overrides)
    with modules_of([path], trust_code, "trust_code=True"):
        return LoadedPolicy(saved.snapshot, saved.origin.tasks(), device)


def _require_own_packages() -> None:
    if problem := shadowing():
        raise ImportError(problem)
