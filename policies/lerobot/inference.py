"""A chunk of actions from a LeRobot model, through its own methods and leaving no state in it."""

import inspect
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from policies.lerobot.settings import ACTION

type Batch = dict[str, Any]


def observation_steps(config: Any, kind: str = "") -> list[int] | None:
    """Those of a training sample, counted from the present. `kind` is "image_" or "state_"."""
    own = getattr(config, f"{kind}observation_delta_indices", None)
    return config.observation_delta_indices if own is None else own


def history_of(config: Any) -> int:
    steps = [s for kind in ("", "image_", "state_") for s in observation_steps(config, kind) or ()]
    return max(config.n_obs_steps, 1 - min(steps, default=0))


def planned_steps(model: Any) -> int | None:
    """The length of `predict_action_chunk`, if that needs nothing but the present observation."""
    if getattr(model.config, "temporal_ensemble_coeff", None) is not None:
        return model.config.chunk_size
    with suppress(ValueError, NotImplementedError):
        if (spec := model.chunk_inference_spec()).current_observation_only:
            return spec.prediction_steps
    return None


def played_steps(model: Any) -> int:
    """Actions that `select_action` gives from one plan."""
    queue = _action_queue(model)
    return (queue is not None and queue.maxlen) or getattr(model.config, "n_action_steps", 1)


def select_actions(model: Any, frames: Sequence[Batch], count: int, **options: Any) -> list[Tensor]:
    """What `select_action` gives from the last of these observations on, `[B, action]` each."""
    model.reset()
    queue = _action_queue(model)
    for frame in frames[:-1]:
        if queue is not None:
            queue.append(torch.zeros(()))  # with an action to give, it only notes the observation
        model.select_action(frame, **options)
        if queue is None:  # not otherwise, since some forget their observations with it
            model.drop_queued_actions()
    actions = [model.select_action(dict(frames[-1]), **options), *(_action_queue(model) or ())]
    while len(actions) < count:
        actions.append(model.select_action(dict(frames[-1]), **options))
    return actions[:count]


def _action_queue(model: Any) -> deque | None:
    for name in model._action_queue_attrs:
        held = getattr(model, name, None)
        if isinstance(queue := held.get(ACTION) if isinstance(held, dict) else held, deque):
            return queue
    return None


def noise_shape(model: Any, plan: Callable[..., object]) -> tuple[int, int] | None:
    """`[steps, width]` of the `noise` that it takes, if any. `plan` runs it for one robot.

    No config says this in a common way, so it is read off the noise that the model draws itself.
    """
    method = model.predict_action_chunk if planned_steps(model) else model.select_action
    parameters = inspect.signature(method).parameters
    if not any(p.name == "noise" or p.kind is p.VAR_KEYWORD for p in parameters.values()):
        return None
    with _Draws() as own:
        plan()
    steps = getattr(model.config, "chunk_size", 0)
    for shape in (shape for shape in own.shapes if shape[:1] == (1,)):
        if len(shape) == 2 and steps and shape[1] % steps == 0:  # a whole chunk, flattened
            shape = (1, steps, shape[1] // steps)
        if len(shape) == 3:
            break
    else:
        return None
    if "noise" not in parameters:  # it may take any keyword, and ignore this one
        with _Draws() as given:
            plan(noise=torch.zeros(shape, device=next(model.parameters()).device))
        if len(given.shapes) == len(own.shapes):
            return None
    return shape[1], shape[2]


class _Draws(TorchFunctionMode):
    """Notes the shape of each random tensor."""

    _RANDOM = (torch.randn, torch.randn_like, torch.normal, torch.rand, torch.rand_like)

    def __init__(self) -> None:
        self.shapes: list[tuple[int, ...]] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func in self._RANDOM:
            self.shapes.append(result.shape)
        return result
