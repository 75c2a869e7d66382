"""Saved state is one flat mapping of arrays, as safetensors wants it. These give it levels."""

from collections.abc import Mapping

import numpy as np

from robots.spec import Arrays


def nest(name: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    return {f"{name}/{key}": value for key, value in arrays.items()}


def unnest(name: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    prefix = f"{name}/"
    return {key.removeprefix(prefix): v for key, v in arrays.items() if key.startswith(prefix)}
