"""`greenroom.train` on a Ray that lacks a private name. It fails if the environment has changed."""

import os
import sys

import greenroom
from greenroom.cluster import quiet_node

if __name__ == "__main__":
    quiet_node.PRIVATE_NAMES += ("ray._private.services:renamed_since",)
    os.environ.pop("PYGAME_HIDE_SUPPORT_PROMPT", None)  # inherited from the tests' own imports
    before = dict(os.environ)
    greenroom.train(sys.argv[1:])
    assert dict(os.environ) == before, set(os.environ.items()) ^ set(before.items())
