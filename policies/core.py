"""The layers between a network's encoder and its last MLP: a user's body, and a GRU."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from policies.network_settings import NetworkSettings
from robots.errors import InputError
from robots.recipe import Recipe

type Cell = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]  # inputs, memory -> outputs, memory

# Of the GRU's update gates. Its units start with time constants from 1 to 55 steps, so that a
# gradient reaches far back before anything is learned (after Tallec and Ollivier, 2018).
_KEEP_BIASES = (-2.0, 4.0)


class Core(nn.Module):
    """With neither a body nor a GRU it passes its inputs on, and has no parameters.

    Its memory is the body's, if that has one, followed by the GRU's.
    """

    def __init__(self, inputs: int, settings: NetworkSettings, key: str = "policy.body") -> None:
        super().__init__()
        self.learns = bool(settings.body or settings.memory)
        self.body: nn.Module = nn.Identity()
        self.size = inputs
        if settings.body:
            self.body = Recipe.from_json(settings.body).build(nn.Module, inputs)
            self.size = _checked_width(self.body, inputs, key)
        self._memory_sizes = [getattr(self.body, "memory_size", 0), settings.memory]
        self.memory_size = sum(self._memory_sizes)
        if settings.memory:
            self.gru = nn.GRUCell(self.size, settings.memory)
            biases = self.gru.bias_hh.detach().view(3, -1)
            biases[1] = torch.linspace(*_KEEP_BIASES, settings.memory)
            self.size += settings.memory  # the inputs also go past it

    def forward(self, inputs: Tensor) -> Tensor:
        """`[N, inputs]` to `[N, size]`, where there is no memory."""
        return self.body(inputs)

    def unroll(self, inputs: Tensor, first: Tensor, stored: Tensor | None) -> tuple[Tensor, Tensor]:
        """`[T, B, inputs]` to `[T, B, size]`, and the memory after each step.

        At the first step, and wherever `first` (`[T, B]`) is set, it starts from `stored`
        (`[T, B, memory_size]`), or from zeros.
        """
        if stored is None:
            stored = inputs.new_zeros(*first.shape, self.memory_size)
        of_body, of_gru = stored.split(self._memory_sizes, -1)
        if self._memory_sizes[0]:
            outputs, of_body = _scan(self.body, inputs, first, of_body)
        else:
            outputs = self.body(inputs.flatten(0, 1)).unflatten(0, first.shape)
        if self._memory_sizes[1]:
            _, of_gru = _scan(lambda x, memory: (x, self.gru(x, memory)), outputs, first, of_gru)
            outputs = torch.cat([outputs, of_gru], -1)
        return outputs, torch.cat([of_body, of_gru], -1)


def require_declared_memory(module: nn.Module) -> None:
    """Refuse a recurrent layer whose state nobody would keep from one step to the next."""
    for name, child in module.named_children():
        if hasattr(child, "memory_size"):
            continue
        if isinstance(child, nn.RNNBase | nn.RNNCellBase):
            raise InputError(
                f"{type(module).__name__}.{name} is a {type(child).__name__}, whose state would be "
                "lost between steps. Use policy=gru, or a policy.body that has a memory_size and "
                "whose forward takes and returns the memory. If the layer needs no state between "
                "steps, give it memory_size = 0."
            )
        require_declared_memory(child)


def _scan(cell: Cell, inputs: Tensor, first: Tensor, stored: Tensor) -> tuple[Tensor, Tensor]:
    outputs, memories, memory = [], [], stored[0]
    for t, (step, start) in enumerate(zip(inputs.unbind(), stored.unbind(), strict=True)):
        if t:
            memory = torch.where(first[t, :, None], start, memory)
        output, memory = cell(step, memory)
        outputs.append(output)
        memories.append(memory)
    return torch.stack(outputs), torch.stack(memories)


@torch.no_grad()
def _checked_width(body: nn.Module, inputs: int, key: str) -> int:
    """The size of a body's outputs, found by running it as actors will."""
    name, size = f"{key} {type(body).__name__}", getattr(body, "memory_size", None)
    if size is None:
        require_declared_memory(body)
    example = torch.linspace(-1, 1, 3 * inputs).view(3, inputs)
    arguments = (example, torch.zeros(3, size)) if size else (example,)
    wanted = f"outputs [3, n] and a memory [3, {size}]" if size else "one tensor, [3, n]"
    try:
        made, again = (body.eval()(*(a.clone() for a in arguments)) for _ in range(2))
    except Exception as error:  # the user's own code
        raise InputError(f"{name} fails on inputs of shape [3, {inputs}]: {error!r}") from error
    body.train()
    parts = list(made) if size and isinstance(made, tuple) else [made]
    shapes = [list(part.shape) if isinstance(part, Tensor) else [] for part in parts]
    if shapes[0][:-1] != [3] or shapes[1:] != ([[3, size]] if size else []):
        found = " and ".join(str(s or type(p).__name__) for s, p in zip(shapes, parts, strict=True))
        raise InputError(f"{name} must return {wanted}, for 3 rows. It returns {found}.")
    if not torch.equal(parts[0], again[0] if size else again):
        raise InputError(
            f"{name} answers the same inputs differently in evaluation mode. State that it keeps "
            "would be lost: give it a memory_size, and take and return the memory in forward."
        )
    return shapes[0][1]
