"""Trains a success classifier from nothing more than each episode's mark."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from policies.classifier import SuccessClassifier
from replay.datasets.dataset import Dataset
from robots.errors import InputError
from robots.spec import Arrays

type Marked = tuple[Dataset, int, bool]  # an episode's dataset, its place there, and its mark

_LAST_FRAMES = 4  # of a success, which are taken to show it
_EARLY_SHARE = 0.25  # of a success, which is taken not to
_OTHER_FRAMES = 12  # spread over that share, or over the whole of a failure
_WEIGHT_DECAY = 1e-4  # for each feature, since many of them could learn wrong labels by heart


@dataclass(frozen=True)
class ClassifierScore:
    """On the last frames of episodes. Precision or recall is None where it would be 0 of 0."""

    episodes: int
    successes: int
    accuracy: float
    precision: float | None
    recall: float | None


def marked_episodes(datasets: Iterable[Dataset]) -> list[Marked]:
    return [
        (dataset, number, episode.success)
        for dataset in datasets
        for number, episode in enumerate(dataset.vector_episodes)
        if episode.success is not None
    ]


def split(
    episodes: Sequence[Marked], share: float, rng: np.random.Generator
) -> tuple[list[Marked], list[Marked]]:
    """Those to train on and those held out, each with successes and failures."""
    groups = [[one for one in episodes if one[2] == mark] for mark in (True, False)]
    if min(map(len, groups)) < 2:
        raise InputError(
            f"The data has {len(groups[0])} episodes marked as successes and {len(groups[1])} as "
            "failures, and a classifier needs 2 of each; 20 are better. End each episode with the "
            "key s or f, and record the policy's own tries for the failures."
        )
    trained, held_out = [], []
    for group in groups:
        shuffled = [group[place] for place in rng.permutation(len(group))]
        count = min(max(1, round(share * len(group))), len(group) - 1)
        held_out += shuffled[:count]
        trained += shuffled[count:]
    return trained, held_out


def fit(classifier: SuccessClassifier, episodes: Sequence[Marked]) -> None:
    """Logistic regression, in which successes and failures weigh the same."""
    features, labels, weights = [], [], []
    for dataset, number, success in episodes:
        last = len(dataset.vector_episodes[number])
        end = _EARLY_SHARE * last if success else last
        without = np.linspace(0, end, _OTHER_FRAMES).astype(int).tolist()
        shown = list(range(max(last + 1 - _LAST_FRAMES, int(end) + 1), last + 1))
        steps = sorted({*without, *shown})
        features.append(classifier.features(_pictures(classifier, dataset, number, steps)))
        labels += [success and step in shown for step in steps]
        weights += [*[1 / (len(steps) - 1)] * (len(steps) - 1), 1]  # the mark is of the last
    weight, bias = _regress(
        torch.cat(features), torch.tensor(labels).float(), torch.tensor(weights)
    )
    classifier.head.load_state_dict({"weight": weight[None], "bias": bias})


def score(classifier: SuccessClassifier, episodes: Sequence[Marked]) -> ClassifierScore:
    marks, said = np.array([success for *_, success in episodes]), []
    for dataset, number, _ in episodes:
        last = [len(dataset.vector_episodes[number])]
        said.append(classifier.is_success(_pictures(classifier, dataset, number, last))[0])
    verdicts = np.array(said)
    return ClassifierScore(
        episodes=len(marks),
        successes=int(marks.sum()),
        accuracy=float(np.mean(verdicts == marks)),
        precision=float(marks[verdicts].mean()) if verdicts.any() else None,
        recall=float(verdicts[marks].mean()) if marks.any() else None,
    )


def _pictures(
    classifier: SuccessClassifier, dataset: Dataset, number: int, steps: Sequence[int]
) -> Arrays:
    """`steps` ascend to the episode's length, which stands for where its last action led."""
    pictures = {}
    for key in classifier.cameras:
        clip, final = dataset.cameras[key].clips[number], dataset.cameras[key].finals[number]
        frames = clip.read(np.minimum(steps, steps[-1] - 1).tolist())
        pictures[key] = np.concatenate([frames[:-1], final.read([0])]) if final else frames
    return pictures


def _regress(features: Tensor, labels: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    mean, spread = features.mean(0), features.std(0)
    spread += spread.mean() / 4 + 1e-6  # or a feature that is nearly always 0 would count hugely
    standard = (features - mean) / spread
    weight = torch.zeros(features.shape[1], requires_grad=True)
    bias = torch.zeros(1, requires_grad=True)
    shares = (weights * labels).mean(), (weights * (1 - labels)).mean()
    balance = weights / torch.where(labels > 0, *shares) / 2
    solver = torch.optim.LBFGS([weight, bias], max_iter=200, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        solver.zero_grad()
        total = binary_cross_entropy_with_logits(standard @ weight + bias, labels, balance)
        total = total + _WEIGHT_DECAY * len(weight) / 2 * weight.square().sum()
        total.backward()
        return total

    solver.step(loss)
    return (weight / spread).detach(), (bias - (weight * mean / spread).sum()).detach()
