"""Mesa makes its LLVM's symbols global, and a later import of triton crashes on them.

torch imports triton by itself, as for an optimiser or an export.
"""

import sys
from contextlib import suppress
from functools import cache
from pathlib import Path


@cache
def prepare_for_opengl() -> None:
    """Call before anything in this process loads OpenGL."""
    with suppress(ImportError):
        import triton  # noqa: F401


def recover_from_opengl() -> None:
    """Call after a task's code may have loaded it. torch then does without triton."""
    is_late = sys.platform == "linux" and "triton" not in sys.modules
    if is_late and b"libLLVM" in Path("/proc/self/maps").read_bytes():
        sys.modules["triton"] = None  # type: ignore[assignment]  # which makes it an ImportError
