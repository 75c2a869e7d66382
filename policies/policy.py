"""The interface of a policy: raw observations in, actions in the robot's units out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import ClassVar, Literal, Protocol, Self

import numpy as np
import torch
from torch import Tensor, nn

from policies.core import require_declared_memory
from policies.dense_convolution import DenseWhenSmall
from policies.distributions import Distribution
from policies.predictor import OPTIONAL_INPUTS, Network, Prediction, Predictor, Rng
from policies.snapshot import Snapshot
from robots.errors import InputError
from robots.recipe import Recipe
from robots.spec import MEMORY, Arrays, RobotSpec

type Tensors = dict[str, Tensor]
type LossKind = Literal["mse", "l1", "likelihood"]


class Moments(Protocol):
    """Of a feature in the demonstrations: `[n]`, or `[channels]` from 0 to 255 for a camera."""

    @property
    def mean(self) -> np.ndarray: ...
    @property
    def std(self) -> np.ndarray: ...  # exactly 0 for a constant element
    @property
    def min(self) -> np.ndarray: ...
    @property
    def max(self) -> np.ndarray: ...
    @property
    def count(self) -> int: ...


@dataclass(frozen=True)
class TrainingPreset:
    """How a policy's authors train it."""

    optimiser: torch.optim.Optimizer
    max_grad_norm: float | None
    # From a step's number and the steps in all, to the share of its rate that each group takes.
    schedule: Callable[[int, int], Sequence[float]]
    after_step: Callable[[], None]


class Policy(nn.Module, ABC):
    """Built as `cls(spec, **settings)`. Its `state_dict` holds all that it has learned."""

    recipe: Recipe  # how to build it again; set by `build_policy`
    history: int = 1  # observations per call; above 1 they come as [B, history, ...]
    chunk: int = 1  # actions per call
    memory_size: int = 0  # numbers that it carries from step to step; see `unroll`
    noise_size: int = 0  # of `observation[NOISE]`, if it denoises its actions and can be steered
    ensembling: float | None = None  # ACT's m: it plans at every step, and the plans are averaged
    plan_length: int = 0  # for real-time chunking: actions per call, of which `chunk` are played
    reads_task: bool = False  # as a sentence, in `observation[SENTENCE]`
    batch_size: int = 256  # for cloning, unless the user says otherwise
    frozen_modules: tuple[str, ...] = ()  # submodules that never change, and so are sent only once
    # The import path of a `NumpyPredictor` that acts as this very class does. Not inherited.
    numpy_predictor: ClassVar[str | None] = None
    export_format: ClassVar[str | None] = "onnx"

    def __init__(self, spec: RobotSpec) -> None:
        super().__init__()
        self.spec = spec
        self.inputs = tuple(key for key, f in spec.observations.items() if not f.privileged)

    @abstractmethod
    def forward(self, observation: Tensors) -> Tensor:
        """The deterministic actions, `[B, chunk, action]`."""

    def unroll(self, observation: Tensors, first: Tensor) -> tuple[Tensors, Tensor]:
        """Run the memory over sequences, `[T, B, ...]`.

        At the first step, and wherever `first` (`[T, B]`) is set, it starts from
        `observation[MEMORY]`, or from zeros if there is none. Returns the steps, `[T * B, ...]`,
        which the other methods take as their observation, and the memory after each, `[T, B, n]`.
        """
        steps = {key: value.flatten(0, 1) for key, value in observation.items()}
        return steps, first.new_zeros(*first.shape, 0, dtype=torch.float32)

    def train(self, mode: bool = True) -> Self:
        """Frozen modules stay in evaluation mode, or a batch norm's statistics would move."""
        super().train(mode)
        for name in self.frozen_modules:
            self.get_submodule(name).eval()
        return self

    @cached_property
    def horizon(self) -> int:
        """Actions in a training sample. A policy that plans further than it plays sets it."""
        return self.chunk

    def fit(self, statistics: Mapping[str, Moments]) -> None:
        """Set a new policy's normalisers from those of its inputs and of "action"."""

    def imitation_loss(
        self, observation: Tensors, actions: Tensor, padding: Tensor, kind: LossKind
    ) -> Tensor:
        """A scalar, for `[B, horizon, action]` in the robot's units.

        `padding` (`[B, horizon]`) marks the actions that lie past the end of their episode.
        """
        if kind != "mse":
            raise InputError(f"{type(self).__name__} has no {kind} loss. Set learner.loss=mse.")
        return (self(observation) - actions)[~padding].square().mean()

    def training_preset(self) -> TrainingPreset | None:
        """A new optimiser for cloning, if it brings its own."""
        return None

    def set_default_task(self, sentence: str) -> None:
        """For one that `reads_task`: what it does when it is told nothing."""

    def frozen_weights(self) -> tuple[str, ...]:
        """Prefixes of the weights that are the same in every snapshot."""
        return tuple(f"{name}." for name in self.frozen_modules)

    def predictor(self) -> Predictor:
        """How actors run it. This one never explores."""
        return _Deterministic(self)

    def snapshot(self, version: int) -> Snapshot:
        """Its frozen weights may share the module's memory."""
        frozen = self.frozen_weights()
        weights = {
            name: self._converted(name, value)
            if name.startswith(frozen)
            else to_array(value).copy()
            for name, value in self.state_dict().items()
        }
        numpy_predictor = vars(type(self)).get("numpy_predictor")
        return Snapshot(
            version, weights, self.spec, self.recipe, self.inputs, numpy_predictor, frozen
        )

    def _converted(self, name: str, weight: Tensor) -> np.ndarray:
        """Kept, since off a GPU or from bfloat16 a frozen weight would be copied every round."""
        kept, stamp = vars(self).setdefault("_arrays", {}), (weight.data_ptr(), weight._version)
        if name not in kept or kept[name][0] != stamp:
            kept[name] = stamp, to_array(weight)
        return kept[name][1]


class StochasticPolicy(Policy):
    """A policy with a likelihood, which PPO can train. Its predictor must sample from it."""

    @abstractmethod
    def distribution(self, observation: Tensors) -> Distribution:
        """Over actions in the policy's own space: those of `Rollout.sampled_actions`."""

    def update_normalisers(self, observation: Tensors) -> None:
        """Take a batch of observations into the running statistics, if there are any."""

    def limit_noise(self, least: float, most: float) -> None:
        """Bring the standard deviation of exploration into this range, if it has one."""


def build_policy(recipe: Recipe, spec: RobotSpec, new: bool = True) -> Policy:
    policy: Policy = recipe.build(Policy, spec)
    policy.recipe = recipe
    for name in policy.frozen_modules:
        policy.get_submodule(name).requires_grad_(False).eval()
    # With a history or a chunk, a recurrent layer has a sequence to run over within one call.
    if new and not policy.memory_size and policy.history == policy.chunk == 1:
        require_declared_memory(policy)
    return policy


def restore_policy(snapshot: Snapshot) -> Policy:
    with torch.random.fork_rng(devices=[]):  # the initial weights are thrown away
        policy = build_policy(snapshot.policy, snapshot.spec, new=False)
    try:
        policy.load_state_dict(to_tensors(snapshot.weights))
    except RuntimeError as error:
        problem = str(error).splitlines()[1].strip()[:300]
        raise InputError(f"The saved weights do not fit the policy's settings: {problem}") from None
    return policy


@contextmanager
def evaluating(network: nn.Module) -> Iterator[None]:
    """As the actors run it: with no dropout."""
    training = [module for module in network.modules() if module.training]
    if training:
        network.eval()
    yield
    for module in training:  # not `train()`, which would wake what a user has frozen
        module.training = True


def to_tensors(arrays: Mapping[str, np.ndarray], device: torch.device | str = "cpu") -> Tensors:
    # Always a copy: Ray's arrays are read-only, and MKL's results can depend on alignment.
    return {key: torch.tensor(value, device=device) for key, value in arrays.items()}


def to_array(tensor: Tensor) -> np.ndarray:
    """Shares its memory where it can. numpy has no bfloat16, which float32 holds exactly."""
    return (tensor.float() if tensor.dtype is torch.bfloat16 else tensor).numpy(force=True)


def to_arrays(tensors: Mapping[str, Tensor]) -> Arrays:
    return {key: to_array(value).copy() for key, value in tensors.items()}


def one_step(policy: Policy, observation: Tensors) -> tuple[Tensors, Tensor | None]:
    """`Policy.unroll` for a single step, `[B, ...]`. The memory is None if it has none."""
    if not policy.memory_size:
        return observation, None
    first = torch.ones_like(observation[MEMORY][None, :, 0], dtype=torch.bool)
    steps, memory = policy.unroll({key: value[None] for key, value in observation.items()}, first)
    return steps, memory[0]


def on_arrays(policy: Policy, layers: Callable[[Tensors], Tensor]) -> Network:
    """One step of `layers`, on the policy's device, as a function from numpy to numpy."""
    keys = [*policy.inputs, *[MEMORY] * bool(policy.memory_size)]
    device = next(chain(policy.parameters(), policy.buffers()), torch.zeros(())).device

    @torch.no_grad()
    def run(observation: Arrays) -> tuple[np.ndarray, np.ndarray | None]:
        given = {k: observation[k] for k in (*keys, *observation.keys() & OPTIONAL_INPUTS)}
        steps, memory = one_step(policy, to_tensors(given, device))
        return layers(steps).cpu().numpy(), None if memory is None else memory.cpu().numpy()

    return run


def usable_device(name: str, key: str = "device") -> torch.device:
    """`key` is the setting that chose it."""
    try:
        torch.zeros((), device=name).item()
    except (RuntimeError, AssertionError, ImportError) as error:  # by what torch was built with
        reason = str(error).splitlines()[0][:200].rstrip(".")
        raise InputError(f"{key}={name} cannot be used here: {reason}. Set {key}=cpu.") from None
    return torch.device(name)


class TorchModel:
    """A snapshot's module in evaluation mode, as a predictor whose weights load in place."""

    def __init__(self, snapshot: Snapshot, device: str, threads: int | None) -> None:
        self._policy = restore_policy(snapshot).to(usable_device(device)).eval()
        self._loaded, self._threads = snapshot, threads
        for name, layer in self._policy.named_modules():
            if type(layer) is nn.Conv2d and f"{name}.weight".startswith(snapshot.frozen):
                # For one robot the time goes on reading weights, and a larger map's are too many.
                DenseWhenSmall(layer, cells=4)

    def load(self, snapshot: Snapshot) -> Predictor:
        if snapshot is not self._loaded:
            self._loaded, weights = snapshot, snapshot.without_frozen().weights
            self._policy.load_state_dict(to_tensors(weights), strict=not snapshot.frozen)
        self._predictor = self._policy.predictor()  # anew, since it may have copied weights
        self.history, self.chunk = self._predictor.history, self._predictor.chunk
        policy = self._policy
        self.memory_size, self.reads_task = policy.memory_size, policy.reads_task
        self.ensembling, self.plan_length = policy.ensembling, policy.plan_length
        return self

    def predict(self, observation: Arrays, rng: Rng) -> Prediction:
        if self._threads not in (None, torch.get_num_threads()):  # an inline learner changes it
            torch.set_num_threads(self._threads)
        return self._predictor.predict(observation, rng)


class _Deterministic:
    def __init__(self, policy: Policy) -> None:
        self._network = on_arrays(policy.eval(), policy)
        self.history, self.chunk = policy.history, policy.chunk

    def predict(self, observation: Arrays, rng: Rng) -> Prediction:
        return Prediction.certain(*self._network(observation))
