"""A mirror loss (Yu, Turk and Liu, 2018): in a mirrored state, take the mirrored action."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from learner.algorithm import Setup
from learner.hooks import Hook, Metrics, Minibatch
from robots.errors import InputError

_SHARE = 4  # one step in so many of a minibatch is mirrored, since autograd is the slow path


class Mirror(nn.Module):
    """Of the last axis, as a robot's `spec.setup["mirror"]` describes it."""

    partners: Tensor
    signs: Tensor
    offsets: Tensor

    def __init__(self, described: Mapping[str, Sequence[float]]) -> None:
        super().__init__()
        self.register_buffer("partners", torch.tensor(described["partners"]), persistent=False)
        for name in ("signs", "offsets"):
            self.register_buffer(name, torch.tensor(described[name]).float(), persistent=False)

    def forward(self, values: Tensor) -> Tensor:
        return self.offsets + self.signs * values[..., self.partners]


class Symmetry(Hook):
    def __init__(self, setup: Setup, weight: float) -> None:
        super().__init__(setup)
        self._weight = weight
        if not weight:
            return
        if self.policy.memory_size:
            raise InputError("learner.symmetry needs a policy without memory.")
        known = ((setup.spec or self.policy.spec).setup or {}).get("mirror", {})
        if unknown := [key for key in (*self.policy.inputs, "action") if key not in known]:
            raise InputError(
                f"learner.symmetry needs the mirror image of {', '.join(unknown)}. It is known "
                "for robot=mujoco, if the joints pair up left and right and every observation "
                "term gives its signs."
            )
        self.inputs = nn.ModuleList(Mirror(known[key]) for key in self.policy.inputs)
        self.action = Mirror(known["action"])

    def loss(self, minibatch: Minibatch) -> tuple[Tensor, Metrics] | None:
        if not self._weight:
            return None
        both = {}
        for key, mirror in zip(self.policy.inputs, self.inputs, strict=True):
            seen = minibatch.observations[key][::_SHARE]
            both[key] = torch.cat((seen, mirror(seen)))
        actions, mirrored = self.policy(both).chunk(2)
        loss = (self.action(actions) - mirrored).square().mean()
        return self._weight * loss, {"symmetry_loss": loss.item()}
