"""`key=value` words turned into a command's typed settings."""

from collections.abc import Sequence

from omegaconf import OmegaConf

from greenroom.config.overrides import parse_override
from greenroom.config.validation import validated


def parse_arguments[T](settings: type[T], arguments: Sequence[str]) -> T:
    """Fill a dataclass, nested ones included, from words in Hydra's override grammar."""
    values = OmegaConf.create()
    for argument in arguments:
        OmegaConf.update(values, *parse_override(argument))
    return validated(settings, OmegaConf.to_container(values))
