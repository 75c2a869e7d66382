"""A success classifier, from marked episodes to its folder."""

import json
import logging
from dataclasses import asdict
from typing import Any

from greenroom.config.classifier import ClassifierConfig
from greenroom_link.frames import at_most
from policies.classifier_file import CLASSIFIER_FILE, ClassifierCard
from replay.durable import write_durably
from robots.errors import InputError
from robots.seeds import derive_rng

log = logging.getLogger(__name__)

REPORT_FILE = "report.json"
_REPORT_VERSION = 1


def is_trained(config: ClassifierConfig) -> bool:
    return (config.output / CLASSIFIER_FILE).exists()


def train_classifier(config: ClassifierConfig) -> dict[str, Any]:
    """Returns what `report.json` holds."""
    # These import torch and pyarrow.
    from learner.classifier import fit, marked_episodes, score, split
    from policies.classifier import SuccessClassifier
    from policies.policy import to_arrays
    from replay.datasets.opening import open_matched

    if is_trained(config) or config.output.is_file():
        raise InputError(f"output={config.output} already exists, and is never overwritten.")
    datasets, spec, _ = open_matched(config.data, None)
    cameras = {
        key: at_most(feature.shape, config.image_side)
        for key, feature in spec.observations.items()
        if feature.is_image and feature.shape[2] == 3
    }
    if not cameras:
        raise InputError("A classifier reads colour cameras, and the data offers none.")
    marked = marked_episodes(datasets)
    if unmarked := sum(dataset.episode_count for dataset in datasets) - len(marked):
        log.warning("%d episodes are marked neither way, and are left out.", unmarked)
    trained, held_out = split(marked, config.held_out_share, derive_rng(config.seed, "held out"))
    try:
        config.output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"output={config.output} cannot be written: {error.strerror}.") from error

    card = ClassifierCard(cameras, config.backbone, config.threshold)
    classifier = SuccessClassifier(card, config.backbone_file)
    classifier.encoder.load()
    fit(classifier, trained)
    scored = score(classifier, held_out)
    report = {
        "format_version": _REPORT_VERSION,
        "data": list(config.data.paths),
        "trained_on": len(trained),
        "held_out": asdict(scored),
    }
    write_durably(config.output / REPORT_FILE, f"{json.dumps(report, indent=1)}\n".encode())
    write_durably(
        config.output / CLASSIFIER_FILE, card.to_bytes(to_arrays(classifier.state_dict()))
    )
    shares = {"accuracy": scored.accuracy, "precision": scored.precision, "recall": scored.recall}
    log.info(
        "Wrote %s. On the last frames of %d held-out episodes, %d of them successes: %s.",
        config.output,
        scored.episodes,
        scored.successes,
        ", ".join(f"{k} {'unknown' if v is None else f'{v:.0%}'}" for k, v in shares.items()),
    )
    return report
