"""What a process does before and after it loads OpenGL.

Mesa makes its LLVM's symbols global, and a later import of triton crashes on them. torch imports
triton by itself, as for an optimiser or an export.
"""

import os
import sys
from contextlib import suppress
from ctypes.util import find_library
from functools import cache
from pathlib import Path

_find_library = cache(find_library)  # it starts a program


def draw_without_screen() -> None:
    """Has Gymnasium and dm_control take EGL where they would try to open a window.

    Only where EGL is installed: with MUJOCO_GL set, MuJoCo does not import without it.
    """
    if sys.platform == "linux" and not os.environ.get("DISPLAY") and _find_library("EGL"):
        os.environ.setdefault("MUJOCO_GL", "egl")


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
