"""`key=value` words turned into a command's typed settings."""

from collections.abc import Sequence

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import OmegaConf

from greenroom.config.overrides import quote_value
from greenroom.config.validation import validated
from robots.errors import InputError


def parse_arguments[T](settings: type[T], arguments: Sequence[str]) -> T:
    """Fill a dataclass, nested ones included, from words in Hydra's override grammar."""
    values = OmegaConf.create()
    for argument in arguments:
        if "=" not in argument:
            raise InputError(f"'{argument}' is not of the form key=value. See --help.")
        try:
            override = OverridesParser.create().parse_override(quote_value(argument))
        except HydraException as error:
            raise InputError(f"'{argument}' cannot be read: {error}") from error
        if override.is_sweep_override():
            raise InputError(f"'{argument}' holds a comma. Write a list as [a,b].")
        OmegaConf.update(values, override.key_or_group, override.value())
    return validated(settings, OmegaConf.to_container(values))
