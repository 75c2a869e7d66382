"""`learner.frozen`: parts of a policy that cloning leaves as they are."""

from collections import OrderedDict
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

from torch import Tensor, nn

from learner.feature_cache import FeatureCache, Features
from policies.dense_convolution import DenseWhenSmall
from policies.policy import Policy
from robots.errors import InputError


def freeze(policy: Policy, patterns: Sequence[str]) -> list[str]:
    """The modules whose names end in one of the patterns, less those inside another of them."""
    names = [name for name, module in policy.named_modules() if name and [*module.parameters()]]
    chosen: list[str] = []
    for pattern in patterns:
        if not (found := [name for name in names if fnmatchcase(f".{name}", f"*.{pattern}")]):
            outer = ", ".join(sorted(names, key=lambda name: name.count("."))[:16])
            raise InputError(f"learner.frozen: the policy has no {pattern}. It has {outer}, ...")
        chosen += found
    chosen = sorted({n for n in chosen if not n.startswith(tuple(f"{c}." for c in chosen))})
    policy.frozen_modules = tuple(dict.fromkeys([*policy.frozen_modules, *chosen]))
    for name in chosen:
        for module in policy.get_submodule(name).requires_grad_(False).eval().modules():
            if type(module) is nn.Conv2d:
                DenseWhenSmall(module)
    if not any(parameter.requires_grad for parameter in policy.parameters()):
        raise InputError(f"learner.frozen={list(patterns)} leaves nothing to learn.")
    return chosen


class CachedForward:
    """Takes the place of a frozen module's `forward`, for the calls that give it only pictures."""

    def __init__(self, name: str, module: nn.Module, cache: FeatureCache) -> None:
        self.used = False
        self._name, self._forward, self._cache = name, module.forward, cache
        self._example: Any = None
        module.forward = self

    def __call__(self, *given: Any, **options: Any) -> Any:
        match given:
            case [Tensor(ndim=4, requires_grad=False, is_cpu=True) as frames] if not options:
                if self._example is None:
                    self._example = self._forward(frames[:1])
                if _parts(self._example) and frames.shape[1] <= 4:  # colours, and not features
                    return self._cached(frames)
        return self._forward(*given, **options)

    def _cached(self, frames: Tensor) -> Tensor | dict[str, Tensor]:
        self.used = True
        found = self._cache.encoded(self._name, lambda some: _parts(self._forward(some)), frames)
        if isinstance(self._example, Tensor):
            return found[0]
        return dict(zip(self._example, found, strict=True))


def _parts(output: Any) -> Features:
    """Empty, unless it is a tensor or a plain dict of them."""
    parts = tuple(output.values()) if type(output) in (dict, OrderedDict) else (output,)
    return parts if all(isinstance(part, Tensor) for part in parts) else ()
