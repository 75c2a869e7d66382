"""The `wandb` section of the config, and what its `auto` mode comes to on this machine."""

import configparser
import netrc
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

_MODES_IN_ENVIRONMENT = {
    "online": "online",
    "run": "online",
    "offline": "offline",
    "dryrun": "offline",
    "disabled": "disabled",
}


@dataclass(frozen=True)
class WandbSettings:
    mode: Literal["auto", "online", "offline", "disabled"] = "auto"
    project: str = field(default_factory=lambda: os.environ.get("WANDB_PROJECT") or "greenroom")
    entity: str | None = None
    name: str | None = None
    group: str | None = None
    tags: tuple[str, ...] = ()

    def chosen_mode(self) -> str:
        """As in W&B itself, a mode given outright wins over `WANDB_MODE`."""
        if self.mode != "auto":
            return self.mode
        if mode := _MODES_IN_ENVIRONMENT.get(os.environ.get("WANDB_MODE", "").lower()):
            return mode
        return "online" if _key_is_set_up() else "offline"


def _key_is_set_up() -> bool:
    """Looks where `wandb login` writes, because importing W&B to ask it takes seconds."""
    if os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return True
    try:
        saved = configparser.ConfigParser()
        saved.read(
            Path(os.environ.get("WANDB_CONFIG_DIR", "~/.config/wandb"), "settings").expanduser()
        )
        server = os.environ.get("WANDB_BASE_URL") or saved.get(
            "default", "base_url", fallback="https://api.wandb.ai"
        )
        logins = netrc.netrc(Path(os.environ.get("NETRC", "~/.netrc")).expanduser())
    except (OSError, ValueError, RuntimeError, netrc.NetrcParseError, configparser.Error):
        return False
    return urlsplit(server).netloc in logins.hosts
