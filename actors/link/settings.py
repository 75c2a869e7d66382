"""The `link` section of a run's config."""

from dataclasses import dataclass

from greenroom_link.errors import LinkError
from greenroom_link.port import PortSettings
from robots.errors import InputError


@dataclass(frozen=True)
class LinkSettings(PortSettings):
    """With `port` None, a run does not listen."""

    node: str | None = None  # that the server runs on, by address or host name; None is this one

    def check(self, key: str | None) -> None:
        try:
            super().check(key)
        except LinkError as error:
            raise InputError(str(error)) from None
