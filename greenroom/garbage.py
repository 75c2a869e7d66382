"""Python's collector of cycles, tuned for the processes that are Greenroom's own."""

import gc


def collect_garbage_rarely() -> None:
    """At its default of 700 new objects, it takes a tenth of the time of importing torch."""
    gc.set_threshold(20_000)
