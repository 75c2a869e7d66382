"""A LeRobot model between its own processors, as a `Policy`."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import torch
from lerobot.processor import policy_output_to_transition, transition_to_policy_action
from torch import Tensor

from policies.lerobot import inference
from policies.lerobot.factory import BACKBONE_WEIGHTS, describe, make_model
from policies.lerobot.inference import Batch
from policies.lerobot.preset import training_preset
from policies.lerobot.processors import ARCHIVE, WHITE, Processors, listed_statistics
from policies.lerobot.settings import ACTION, STATISTICS, LeRobotSettings
from policies.policy import LossKind, Moments, Policy, Tensors, TrainingPreset, evaluating
from policies.predictor import DELAY, LEFT_OVER, NOISE, SENTENCE, read_sentences
from robots.errors import InputError
from robots.spec import STATE, RobotSpec

log = logging.getLogger(__name__)

_BATCH_SIZE = 8  # lerobot-train's


class LeRobotPolicy(Policy):
    export_format = "lerobot"
    reads_task = True

    def __init__(self, spec: RobotSpec, **settings: Any) -> None:
        super().__init__(spec)
        self.settings = LeRobotSettings(**settings)
        self.inputs = self.settings.inputs(spec)
        self.batch_size = self.settings.batch_size or _BATCH_SIZE
        self.features = {key: spec.observations[key] for key in self.inputs} | {ACTION: spec.action}
        self._data = describe(spec, self.inputs, self.settings)
        self.model = make_model(self.settings, self._data)  # only `fit` may download a backbone
        config = self.model.config
        self.processors = Processors(config, self._data, self.settings.rename_map)
        self.register_load_state_dict_pre_hook(_from_format_1)
        self._frozen = _frozen_weights(self.model)
        self._warned = False

        self.history, self.chunk = inference.history_of(config), inference.played_steps(self.model)
        self.horizon = 1 + max(config.action_delta_indices or [0])
        if self.chunk > self.horizon and self.history > 1:
            raise InputError(
                f"policy.options.n_action_steps={self.chunk} is more than the {self.horizon} "
                "actions that the policy plans ahead (horizon - n_obs_steps + 1)."
            )
        self._planned = inference.planned_steps(self.model)
        self.ensembling = getattr(config, "temporal_ensemble_coeff", None)
        if self.ensembling is not None:
            self.chunk = config.chunk_size
        if (real_time := getattr(config, "rtc_config", None)) and real_time.enabled:
            if not (self._planned and self.model.supports_rtc()):
                raise InputError(
                    f"This {config.type} policy cannot do real-time chunking. Set "
                    "policy.options.rtc_config=null."
                )
            self.plan_length = self._planned

    def forward(self, observation: Tensors) -> Tensor:
        options = {}
        if self._noise_shape:
            like, (steps, width) = observation[self.inputs[0]], self._noise_shape
            start = observation.get(NOISE, torch.zeros(len(like), width, device=like.device))
            options["noise"] = start[:, None].repeat(1, steps, 1)
        return self._plan(observation, **options)

    @property
    def noise_size(self) -> int:  # type: ignore[override]
        return self._noise_shape[1] if self._noise_shape else 0

    def fit(self, statistics: Mapping[str, Moments]) -> None:
        listed = {k: listed_statistics(statistics[k], f.is_image) for k, f in self.features.items()}
        self.processors.set_extra_state(self.processors.made_for(listed))
        if self.settings.options.get(BACKBONE_WEIGHTS):
            self.model = make_model(self.settings, self._data, download=True)

    def set_default_task(self, sentence: str) -> None:
        self.settings = replace(self.settings, default_task=sentence)
        self.recipe = replace(
            self.recipe, settings={**self.recipe.settings, "default_task": sentence}
        )

    def frozen_weights(self) -> tuple[str, ...]:
        return ARCHIVE, *self._frozen, *super().frozen_weights()

    def training_preset(self) -> TrainingPreset:
        self._require_clonable()
        if self.model.config.get_optimizer_preset().builds_multiple_optimizers:  # as SAC's does
            raise _not_clonable(self.settings.type)
        return training_preset(self.model)

    def imitation_loss(
        self, observation: Tensors, actions: Tensor, padding: Tensor, kind: LossKind
    ) -> Tensor:
        """The model's own loss, whatever `kind` says."""
        self._require_clonable()
        batch = self._batch(observation)
        for key in self.inputs:
            steps = self._sampled_steps[key]
            window = batch[key] if self.history > 1 else batch[key][:, None]
            batch[key] = window[:, -1] if steps is None else window[:, [s - 1 for s in steps]]
        # Some plans begin at the oldest observation. Those actions are never played, and a sample
        # lacks them, so the present one stands in.
        listed = self.model.config.action_delta_indices
        rows = 0 if listed is None else [max(step, 0) for step in listed]
        batch |= {ACTION: actions[:, rows], "action_is_pad": padding[:, rows]}
        result = self.model(self._pipelines()[0](batch))
        if not isinstance(result, tuple):  # of the loss and its parts
            raise _not_clonable(self.settings.type)
        return result[0]

    def _plan(self, observation: Tensors, **options: Any) -> Tensor:
        (before, after), batch = self._pipelines(), self._batch(observation)
        device, frames = batch[self.inputs[0]].device, [batch]
        if self.history > 1:
            frames = [
                batch | {key: batch[key][:, step] for key in self.inputs}
                for step in range(self.history)
            ]
        with self._acting(device):
            if self.plan_length and LEFT_OVER in observation:
                options |= self._continuation(batch, observation)
            frames = [before(frame) for frame in frames]
            if not self._planned:
                actions = inference.select_actions(self.model, frames, self.chunk, **options)
                return torch.stack([after(_actions(a)) for a in actions], 1).float().to(device)
            plan = _actions(self.model.predict_action_chunk(frames[-1], **options))
            return after(plan[:, : self.plan_length or self.chunk]).float().to(device)

    def _continuation(self, batch: Batch, observation: Tensors) -> Batch:
        """The rest of the last plan, as the model would have been shown it in training."""
        left = self._pipelines()[0](batch | {ACTION: observation[LEFT_OVER]})[ACTION]
        config, delay = self.model.config, int(observation[DELAY].max())
        if config.rtc_config.mode == "trained":
            delay = min(delay, config.rtc_training_max_delay)
        steps = torch.arange(config.rtc_config.execution_horizon).clamp(max=left.shape[1] - 1)
        return {"prev_chunk_left_over": left[:, steps], "inference_delay": delay}

    @contextmanager
    def _acting(self, device: torch.device) -> Iterator[None]:
        """From a fresh start, and with the same random numbers each time."""
        forked = torch.random.fork_rng(devices=[device] if device.type == "cuda" else [])
        with torch.no_grad(), evaluating(self.model), forked:
            # Seeding every kind of device takes a millisecond.
            (torch.default_generator if device.type == "cpu" else torch).manual_seed(0)
            for part in (self.model, *self._pipelines()):
                part.reset()
            yield

    def _batch(self, observation: Tensors) -> Batch:
        batch: Batch = {key: observation[key] for key in self.inputs}
        for key in filter(lambda key: self.features[key].is_image, self.inputs):
            batch[key] = (batch[key] / WHITE).movedim(-1, -3)
        own, told = self.settings, [""] * len(batch[self.inputs[0]])
        if SENTENCE in observation:
            told = read_sentences(observation[SENTENCE].numpy(force=True))
        batch["task"] = [own.task or sentence or own.default_task or "" for sentence in told]
        if not (self._warned or all(batch["task"])) and self._has_tokenizer():
            self._warned = True
            log.warning('This %s policy is told no task. Give policy.task="...".', own.type)
        return batch

    def _has_tokenizer(self) -> bool:
        return any(hasattr(step, "task_key") for step in self._pipelines()[0].steps)

    def _pipelines(self) -> tuple[Any, Any]:
        self.model.config.device = device = str(next(self.model.parameters()).device)
        return self.processors.on(device)

    @cached_property
    def _noise_shape(self) -> tuple[int, int] | None:
        size = (1, self.history) if self.history > 1 else (1,)
        device = next(self.model.parameters()).device
        blank = {k: torch.zeros(*size, *self.features[k].shape, device=device) for k in self.inputs}
        blank[SENTENCE] = torch.tensor([list(b"rest")], dtype=torch.uint8)
        return inference.noise_shape(self.model, partial(self._plan, blank))

    @cached_property
    def _sampled_steps(self) -> dict[str, list[int] | None]:
        """For each input, the steps that a training sample holds. None is the present alone."""
        renamed = self.settings.rename_map
        kinds = {key: "state_" * (renamed.get(key, key) == STATE) for key in self.inputs}
        kinds |= {key: "image_" for key in self.inputs if self.features[key].is_image}
        return {
            k: inference.observation_steps(self.model.config, kind) for k, kind in kinds.items()
        }

    def _require_clonable(self) -> None:
        config = self.model.config
        foresees = any(step > 0 for steps in self._sampled_steps.values() for step in steps or ())
        if foresees or config.reward_delta_indices:
            raise _not_clonable(config.type)


def _not_clonable(name: str) -> InputError:
    return InputError(
        f"LeRobot's {name} policy learns from rewards or from later observations, so it cannot be "
        "cloned. Train it with LeRobot, and give its folder here."
    )


def _actions(output: Any) -> Tensor:
    """A model may give more than its actions."""
    return transition_to_policy_action(policy_output_to_transition(output))


def _frozen_weights(model: Any) -> tuple[str, ...]:
    """The parameters that no training moves."""
    if hasattr(model, "update"):  # which moves target networks, with no gradient
        return ()
    parameters = model.named_parameters("model", remove_duplicate=False)
    frozen = {name for name, parameter in parameters if not parameter.requires_grad}
    others = model.state_dict(prefix="model.").keys() - frozen
    # They serve as prefixes, so one that begins another's name is left out.
    return tuple(sorted(name for name in frozen if not any(k.startswith(name) for k in others)))


def _from_format_1(policy: LeRobotPolicy, weights: Tensors, prefix: str, *_: Any) -> None:
    """It held a pair of statistics for each feature that had any, in place of the processors."""
    config, statistics = policy.model.config, {}
    kinds = {key: f.type for key, f in (config.input_features | config.output_features).items()}
    for position, key in enumerate(policy.features):
        if (pair := weights.pop(f"{prefix}scalers.{position}.pair", None)) is not None:
            names = STATISTICS[config.normalization_mapping[kinds[key]].value]
            statistics[key] = dict(zip(names, pair, strict=True))
    if statistics:
        weights[prefix + ARCHIVE] = policy.processors.made_for(statistics)
    elif prefix + ARCHIVE not in weights:  # it had none, or they were sent before
        weights[prefix + ARCHIVE] = policy.processors.get_extra_state()
