"""Training a policy with memory: backpropagation through time over short sequences of steps.

As in rsl_rl and R2D2 (Kapturowski et al., 2019), the memory is stored with each step. A sequence
starts from that, and runs on across episodes' ends, where a mask resets it, so none is padded.

Steps are flat, `[N, ...]`, and `rows` (`[T, B]`) picks B sequences of them. Without memory T is 1.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from learner.settings import SharedSettings
from policies.policy import Policy, Tensors, one_step, to_tensors
from replay.table import Batch, Draw
from robots.spec import MEMORY

FIRST = "first"  # among flat steps: the memory is the stored one, not what the row before left


def policy_draw(policy: Policy, steps: int, settings: SharedSettings) -> Draw:
    """What a policy needs from a table to learn from that many steps."""
    if not policy.memory_size:
        return Draw(steps, policy.history, policy.horizon)
    length = settings.burn_in + settings.sequence_length
    size = math.ceil(steps / settings.sequence_length) * length
    return Draw(size, sequence=length, burn_in=settings.burn_in, memory_size=policy.memory_size)


def cut_into_sequences(shapes: Sequence[tuple[int, ...]], length: int) -> np.ndarray:
    """`rows` that cover rollouts of these `[T, B]`, whose steps lie flat and end to end.

    The columns are read one after another. The last sequence is filled up from the first column.
    """
    edges = np.cumsum([0, *map(math.prod, shapes)])
    if length == 1:
        return np.arange(edges[-1])[None]
    flat = (
        first + np.arange(math.prod(shape)) for first, shape in zip(edges, shapes, strict=False)
    )
    order = [steps.reshape(shape).T.ravel() for steps, shape in zip(flat, shapes, strict=True)]
    return np.resize(np.concatenate(order), (math.ceil(edges[-1] / length), length)).T


def batch_tensors(batch: Batch, keys: Iterable[str], device: torch.device) -> Tensors:
    """Those observations as flat steps."""
    arrays = {key: batch.observations[key] for key in keys}
    if batch.memory is not None and batch.first is not None:
        arrays |= {MEMORY: batch.memory, FIRST: batch.first}
    return to_tensors(arrays, device)


def take(steps: Tensors, rows: np.ndarray) -> Tensors:
    index = torch.as_tensor(rows, device=next(iter(steps.values())).device)
    return {key: value[index] for key, value in steps.items()}


def unroll(
    policy: Policy, steps: Tensors, rows: np.ndarray, burn_in: int = 0
) -> tuple[Tensors, Tensor | None]:
    """The steps `rows[burn_in:].ravel()` for the policy's methods, and the memory after each."""
    if not policy.memory_size:
        return take(steps, rows[burn_in:].ravel()), None
    sequences = take(steps, rows)
    seen, memories = policy.unroll(sequences, sequences.pop(FIRST))
    skipped = burn_in * rows.shape[1]
    return {key: value[skipped:] for key, value in seen.items()}, memories.flatten(0, 1)[skipped:]


def unroll_next(policy: Policy, following: Tensors, memories: Tensor | None) -> Tensors:
    """Where those steps led, likewise. At a time limit that is not the next row."""
    if memories is None:
        return following
    return one_step(policy, following | {MEMORY: memories})[0]


def unroll_batch(
    policy: Policy, batch: Batch, draw: Draw, keys: Iterable[str], device: torch.device
) -> tuple[Tensors, Tensor, Tensor]:
    """The steps that are learned from, with their actions and padding."""
    steps, rows = batch_tensors(batch, keys, device), np.arange(len(batch))
    if policy.memory_size:
        sequences = rows.reshape(-1, draw.sequence).T
        steps, _ = unroll(policy, steps, sequences, draw.burn_in)
        rows = sequences[draw.burn_in :].ravel()
    actions, padding = (
        torch.tensor(a[rows], device=device) for a in (batch.actions, batch.padding)
    )
    return steps, actions, padding
