"""The policy of a checkpoint, without torch and without the rest of the checkpoint."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from greenroom.checkpoints.format import MANIFEST, Checkpoint, CheckpointSeries
from greenroom.checkpoints.policy_changes import changed
from greenroom.checkpoints.run_folder import is_run, moved
from greenroom.config.migrations import migrated, migrated_policy
from policies.snapshot import Snapshot
from robots.errors import InputError
from robots.paths import user_path
from robots.recipe import Recipe
from robots.spec import RobotSpec
from robots.task import DEFAULT_TASK, Task

FROZEN_FILE = "frozen.safetensors"


@dataclass(frozen=True)
class Origin:
    """The run that a policy comes from."""

    run_id: str
    config: Mapping[str, Any]
    start: tuple[float, ...] | None = None  # its episodes' first pose, in the action's units
    device: str | None = None  # that its learner was on

    def tasks(self) -> dict[str, Task]:
        """All that the run trained or scored, by id."""
        section = self.config.get("tasks", {})
        listed = [task for name in ("earlier", "test", "train") for task in section.get(name) or ()]
        return {task["id"]: Task(**task) for task in listed} or {DEFAULT_TASK.id: DEFAULT_TASK}


@dataclass(frozen=True)
class SavedPolicy:
    path: Path
    step: int
    snapshot: Snapshot
    origin: Origin


def load_saved_policy(path: str | Path, changes: Sequence[str] = ()) -> SavedPolicy:
    """`path` is a checkpoint, a run folder (its newest checkpoint), or a run's `best` folder.

    Or it is a model, checkpoint or run of LeRobot's, whose origin has no id and an empty config.
    `changes` are words such as `policy.task=...`, for a policy of LeRobot's.
    """
    if changes:
        as_saved = load_saved_policy(path)
        return replace(as_saved, snapshot=changed(as_saved.snapshot, changes))
    path = user_path(path)
    if not path.is_dir():
        raise InputError(f"{path} is not a folder. A run folder or a checkpoint is wanted.")
    if is_checkpoint(path):
        return read_policy(Checkpoint.open(path))
    folder = path / "checkpoints" if (path / "checkpoints").is_dir() else path
    if saved := CheckpointSeries(folder).newest(read_policy):
        return saved

    from greenroom.checkpoints.lerobot import (
        lerobot_folder,  # most runs are spared these
        read_lerobot_model,
    )

    if model := lerobot_folder(path):
        return SavedPolicy(model, 0, read_lerobot_model(model), Origin("", {}))
    raise InputError(f"{path} holds no checkpoint.")


def load_snapshot(path: str | Path) -> Snapshot:
    return load_saved_policy(path).snapshot


def is_checkpoint(path: Path) -> bool:
    return (path / MANIFEST).exists() or (path / "policy.safetensors").exists()


def policy_files(snapshot: Snapshot, origin: Origin) -> dict[str, Any]:
    described = {
        "version": snapshot.version,
        "policy": snapshot.policy.to_json(),
        "inputs": list(snapshot.inputs),
        "numpy_predictor": snapshot.numpy_predictor,
        "frozen": list(snapshot.frozen),
        "spec": snapshot.spec.to_json(),
        "run_id": origin.run_id,
        "start": origin.start,
        "device": origin.device,
    }
    changing = snapshot.without_frozen().weights
    files = {"policy.safetensors": changing, "policy.json": described, "config.json": origin.config}
    if frozen := {name: v for name, v in snapshot.weights.items() if name not in changing}:
        files[FROZEN_FILE] = frozen
    return files


def read_policy(checkpoint: Checkpoint) -> SavedPolicy:
    described = migrated_policy(checkpoint.json("policy.json"))
    frozen = checkpoint.arrays(FROZEN_FILE) if FROZEN_FILE in checkpoint.files else {}
    snapshot = Snapshot(
        version=described["version"],
        weights=frozen | checkpoint.arrays("policy.safetensors"),
        spec=RobotSpec.from_json(described["spec"]),
        policy=Recipe.from_json(described["policy"]),
        inputs=tuple(described["inputs"]),
        numpy_predictor=described["numpy_predictor"],
        frozen=tuple(described.get("frozen", ())),
    )
    origin, run_dir = read_origin(checkpoint), checkpoint.path.resolve().parent.parent
    if is_run(run_dir):
        origin = replace(origin, config=moved(origin.config, run_dir))
    return SavedPolicy(checkpoint.path, checkpoint.step, snapshot, origin)


def read_origin(checkpoint: Checkpoint) -> Origin:
    described = checkpoint.json("policy.json")
    config = migrated(checkpoint.json("config.json"), checkpoint.format_version)
    start = described.get("start")  # older checkpoints have none
    asked = config.get("learner", {}).get("device")  # which is all that older ones tell
    device = described.get("device") or (None if asked == "auto" else asked)
    return Origin(described["run_id"], config, start and tuple(start), device)
