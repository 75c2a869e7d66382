"""What may be set anew in a saved policy of LeRobot's: how it plays, and what it is told."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from greenroom.config.overrides import overlaid, parse_arguments
from policies.lerobot.settings import LEROBOT_POLICY, LeRobotSettings, read_rename_map, rename_pairs
from policies.snapshot import Snapshot
from robots.errors import InputError
from robots.recipe import Recipe
from robots.settings.spelling import plain


@dataclass(frozen=True)
class PolicyChanges:
    task: str | None = None
    rename: tuple[str, ...] = ()
    options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class _Arguments:
    policy: PolicyChanges


def policy_words(words: Sequence[str]) -> list[str]:
    return [word for word in words if re.match(r"\+*policy[.=]", word)]


def changed(snapshot: Snapshot, words: Sequence[str]) -> Snapshot:
    if snapshot.policy.target != LEROBOT_POLICY:
        raise InputError(
            f"{words[0]} cannot apply: the checkpoint brings its own policy, and only one of "
            "LeRobot's can be changed."
        )
    changes, old = (
        parse_arguments(_Arguments, words).policy,
        LeRobotSettings(**snapshot.policy.settings),
    )
    models_name = {key: old.rename_map.get(key, key) for key in snapshot.inputs}
    robots_name = {new: key for key, new in read_rename_map(changes.rename).items()}
    for name in sorted(robots_name.keys() - models_name.values()):
        raise InputError(
            f"policy.rename leads to {name}, and the model reads {', '.join(models_name.values())}."
        )
    keys = {key: robots_name.get(name, key) for key, name in models_name.items()}
    if len({*keys.values()}) < len(keys):
        raise InputError(f"policy.rename would have it read {', '.join(keys.values())}: one twice.")
    settings = {
        **snapshot.policy.settings,
        "observations": [*keys.values()],
        "options": overlaid(dict(old.options), plain(dict(changes.options))),
        "rename": rename_pairs({keys[key]: name for key, name in models_name.items()}),
        "task": changes.task or old.task,
    }
    LeRobotSettings(**settings)
    unread = {k: f for k, f in snapshot.spec.observations.items() if k not in keys}
    read = {new: snapshot.spec.observations[key] for key, new in keys.items()}
    spec = replace(snapshot.spec, observations=unread | read) if changes.rename else snapshot.spec
    return replace(snapshot, spec=spec, policy=Recipe(LEROBOT_POLICY, settings), inputs=tuple(read))
