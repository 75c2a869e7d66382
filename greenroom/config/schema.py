"""The config as typed values. The files under `conf/` hold the defaults and explain them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from annotated_types import Ge, Gt, Le, Lt
from pydantic import BeforeValidator, PlainSerializer

from actors.link.settings import LinkSettings
from greenroom.config.marginal import MarginalSettings
from greenroom.config.tasks import TaskSettings
from greenroom.config.wandb import WandbSettings
from replay.datasets.settings import DataSettings
from replay.rehearsal import RehearsedDataset
from replay.table import ReplaySettings
from robots.curriculum import CurriculumEntry
from robots.errors import InputError
from robots.recipe import Recipe
from robots.scripted_operator import OperatorSettings
from robots.settings.types import Count, Whole

MOST_RUNS = 10_000  # in a sweep

type Episodes = Annotated[int, Ge(0), Le(1_000_000)]
type Seconds = Annotated[float, Gt(0)]
type Device = Literal["cpu", "cuda"]
type Section = Annotated[
    Recipe, BeforeValidator(Recipe.from_json), PlainSerializer(Recipe.to_json, dict[str, Any])
]


@dataclass(frozen=True)
class RolloutSettings:
    envs: Annotated[int, Gt(0), Le(262_144)]
    shard_size: Annotated[int, Gt(0), Le(65_536)]
    steps: Count
    on_error: Literal["stop", "reset"]
    free_running: bool
    by_expert: Annotated[int, Ge(0)] = 0
    episode_steps: Count | None = None

    def __post_init__(self) -> None:
        if self.envs % self.shard_size:
            raise InputError(
                f"rollout.envs={self.envs} is not a multiple of "
                f"rollout.shard_size={self.shard_size}. Change one of them."
            )

    @property
    def shards(self) -> int:
        return self.envs // self.shard_size

    @property
    def round_steps(self) -> int:
        return self.envs * self.steps


@dataclass(frozen=True)
class LearnerSettings:
    """The keys of `learner` that are the run's. The others are the algorithm's."""

    lag: Whole
    max_lag: Whole
    device: Literal["auto", "cpu", "cuda"]
    threads: Annotated[int, Gt(0), Le(4096)]
    keep_critic: bool = False
    image_shift: Annotated[int, Ge(0), Le(1024)] | None = 0
    colour_jitter: Annotated[float, Ge(0), Le(1)] = 0.0
    offline_updates: Whole = 0
    count: Annotated[int, Gt(0), Le(1024)] = 1


@dataclass(frozen=True)
class ActorSettings:
    count: Count | None
    cpus: Annotated[float, Ge(0)]
    device: Device = "cpu"


@dataclass(frozen=True)
class EvalSettings:
    every: Whole | None
    episodes: Episodes
    block_size: Count
    actors: Annotated[int, Ge(0), Le(4096)]
    metric: str
    target: float | None
    video: bool
    video_every: Count | None
    robot: Section | None
    robot_episodes: Episodes = 10
    better: Literal["higher", "lower"] = "higher"
    device: Device = "cpu"
    video_episodes: Count = 1


@dataclass(frozen=True)
class CheckpointSettings:
    every: Whole | None
    keep: Count
    best_gap: Whole


@dataclass(frozen=True)
class ClusterSettings:
    kind: Literal["local", "inline", "existing"]
    cpus: Count | None = None
    address: str = "auto"
    modules: tuple[Path, ...] = ()


@dataclass(frozen=True)
class FaultSettings:
    retries: Whole
    silent_seconds: Seconds
    stalled_seconds: Seconds
    update_seconds: Seconds
    start_seconds: Seconds


@dataclass(frozen=True)
class Ancestor:
    """An earlier stage of the policy, as the table of forgetting needs it."""

    run: str
    trained: tuple[str, ...]
    scores: dict[str, dict[str, float | None]]  # return_mean and success_rate, by task


@dataclass(frozen=True)
class ContinualSettings:
    enabled: bool = False
    share: Annotated[float, Gt(0), Lt(1)] = 0.5
    max_datasets: Count = 8
    episodes: Episodes = 32
    datasets: tuple[RehearsedDataset, ...] | None = None  # None until the ledger has been asked
    lineage: tuple[Ancestor, ...] = ()  # oldest first


@dataclass(frozen=True)
class ExperienceSettings:
    path: Path | None


@dataclass(frozen=True)
class SweepSettings:
    parallel: Annotated[int, Gt(0), Le(1024)] = 1
    search: Literal["grid", "random", "tpe"] = "grid"
    runs: Annotated[int, Gt(0), Le(MOST_RUNS)] | None = None
    stop_early: Literal["median", "halving"] | None = None
    seed: Annotated[int, Ge(0), Lt(2**31)] = 0


@dataclass(frozen=True)
class Config:
    experiment: str | None
    seed: int
    run_dir: Path
    total_steps: Count | None
    total_updates: Count | None
    init_from: Path | None
    expert_from: Path | None
    policy: Section
    algorithm: Section
    learner: LearnerSettings
    tasks: TaskSettings
    data: DataSettings
    rollout: RolloutSettings
    replay: ReplaySettings
    actors: ActorSettings
    eval: EvalSettings
    checkpoint: CheckpointSettings
    cluster: ClusterSettings
    faults: FaultSettings
    link: LinkSettings
    wandb: WandbSettings
    experience: ExperienceSettings
    stages: dict[str, dict[str, Any]]  # each the whole config of an earlier run
    robot: Section | None = None
    virtual_arm: tuple[str, ...] | None = None
    expert: Section | None = None
    continual: ContinualSettings = field(default_factory=ContinualSettings)
    callbacks: tuple[Section, ...] = ()
    curriculum: dict[str, CurriculumEntry] = field(default_factory=dict)  # robot.curriculum
    tensorboard: bool = False
    reward_from: Path | None = None
    operator: OperatorSettings | None = None
    marginal: MarginalSettings = field(default_factory=MarginalSettings)
    sweep: SweepSettings = field(default_factory=SweepSettings)

    def __post_init__(self) -> None:
        if self.virtual_arm is not None and self.link.port is None:
            raise InputError("virtual_arm attaches over the link. Set link.port=0 for any port.")
        if self.learner.keep_critic and not self.init_from:
            raise InputError("learner.keep_critic needs init_from, the run whose critic it keeps.")

    @property
    def devices(self) -> dict[str, str]:
        """By the key that chooses each."""
        return {f"{key}.device": getattr(self, key).device for key in ("learner", "actors", "eval")}

    @property
    def offline(self) -> bool:
        """With no table to put rollouts in, none are made."""
        return not self.replay.tables

    @property
    def labelled(self) -> bool:
        """Whether an expert says what it would do in each state that the actors visit."""
        return any(table.keeps == "labels" for table in self.replay.tables.values())

    @property
    def unit(self) -> Literal["steps", "updates"]:
        return "updates" if self.offline else "steps"

    @property
    def budget(self) -> int:
        budget = self.total_updates if self.offline else self.total_steps
        if budget is None:
            raise InputError(f"total_{self.unit} must be given: it is this run's budget.")
        return budget
