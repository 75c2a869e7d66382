"""Random streams named by what they are for, so that none has to be saved or shared."""

from hashlib import blake2b

import numpy as np


def derive_seed(seed: int, purpose: str, *indices: int) -> int:
    """A 63-bit seed that depends on the arguments alone."""
    name = "/".join(map(str, (seed, purpose, *indices)))
    return int.from_bytes(blake2b(name.encode(), digest_size=8).digest(), "little") >> 1


def derive_rng(seed: int, purpose: str, *indices: int) -> np.random.Generator:
    return np.random.default_rng(derive_seed(seed, purpose, *indices))
