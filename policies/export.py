"""A policy as one ONNX file, normalisers inside, that is checked before it is kept."""

import json
import logging
import warnings
from collections.abc import Collection

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn

from policies.policy import Policy, one_step, restore_policy, to_tensors
from policies.snapshot import Snapshot
from robots.demonstrated_task import SketchLayout
from robots.errors import RunError
from robots.spec import MEMORY, Arrays
from robots.task import Task
from robots.task_feature import TASK, encode_task

FORMAT_VERSION = 1
_TOLERANCE = 1e-4


class _Flat(nn.Module):
    """ONNX takes tensors by position, and a chunk of one is just an action."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy, self.inputs, self.outputs = policy, list(policy.inputs), ["action"]
        if policy.memory_size:
            self.inputs.append(MEMORY)
            self.outputs.append(f"next_{MEMORY}")

    def forward(self, features: list[Tensor]) -> tuple[Tensor, ...]:
        steps, memory = one_step(self.policy, dict(zip(self.inputs, features, strict=True)))
        actions = self.policy(steps)
        actions = actions[:, 0] if self.policy.chunk == 1 else actions
        return (actions,) if memory is None else (actions, memory)


def to_onnx(snapshot: Snapshot, tasks: Collection[Task] = ()) -> tuple[bytes, float]:
    """The model, and the largest difference of its actions from torch's under onnxruntime."""
    flat = _Flat(restore_policy(snapshot)).eval()
    example = list(to_tensors(_observations(flat.policy, 2)).values())
    batch = torch.export.Dim("batch")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            flat,
            (example,),
            input_names=flat.inputs,
            output_names=flat.outputs,
            dynamic_shapes=([{0: batch}] * len(example),),
            verbose=False,
        )
    assert program is not None
    program.model.metadata_props["greenroom.format_version"] = str(FORMAT_VERSION)
    program.model.metadata_props["greenroom.spec"] = json.dumps(snapshot.spec.to_json())
    feature = snapshot.spec.observations[TASK] if TASK in snapshot.inputs else None
    if tasks and feature and not SketchLayout.of(feature):
        codes = {task.id: encode_task(feature, task).tolist() for task in tasks}
        program.model.metadata_props["greenroom.tasks"] = json.dumps(codes)
    model = program.model_proto.SerializeToString()
    return model, _check(model, flat)


@torch.no_grad()
def _check(model: bytes, flat: _Flat) -> float:
    observation = _observations(flat.policy, 33)
    wanted = np.hstack([part.numpy() for part in flat(list(to_tensors(observation).values()))])
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    found = np.hstack(session.run(None, observation))
    difference = float(np.abs(found - wanted).max())
    if not difference <= _TOLERANCE * max(1.0, np.abs(wanted).max()):
        raise RunError(f"The exported model's actions differ from torch's by {difference:.3g}.")
    return difference


def _observations(policy: Policy, count: int) -> Arrays:
    rng = np.random.default_rng(0)
    lead = (count, policy.history) if policy.history > 1 else (count,)
    observation = {}
    for key in policy.inputs:
        feature = policy.spec.observations[key]
        shape = (*lead, *feature.shape)
        values = rng.integers(0, 256, shape) if feature.is_image else rng.normal(size=shape)
        observation[key] = values.astype(feature.dtype)
    if policy.memory_size:
        observation[MEMORY] = rng.uniform(-1, 1, (count, policy.memory_size)).astype(np.float32)
    return observation
