"""Keeps the C library from giving a loop's temporary arrays back to the system at every turn."""

import numpy as np


def keep_freed_memory() -> None:
    """glibc then keeps up to twice this much, as `man mallopt` says of M_MMAP_THRESHOLD.

    Otherwise each megabyte of a picture's tensors is paged in anew, which is a third of an update.
    """
    np.empty(31 << 20, np.uint8)
