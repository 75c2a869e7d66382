"""What must happen in a process before anything in it loads OpenGL."""

from contextlib import suppress
from functools import cache


@cache
def prepare_for_opengl() -> None:
    """Mesa makes its LLVM's symbols global, and a later import of triton crashes on them.

    torch imports triton by itself, as for an optimiser or an export, so it is loaded first.
    """
    with suppress(ImportError):
        import triton  # noqa: F401
