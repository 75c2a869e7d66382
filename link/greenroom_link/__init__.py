"""The link between an environment and a trainer.

`serve` is the client. `LinkVectorEnv`, `greenroom_link.sb3.LinkVecEnv` and
`greenroom_link.rlinf.LinkEnv` give any trainer the environments of its clients.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from greenroom_link.client import serve
    from greenroom_link.errors import LinkError
    from greenroom_link.vector_env import LinkVectorEnv

__all__ = ["LinkError", "LinkVectorEnv", "serve"]

_HOMES = {"LinkError": "errors", "LinkVectorEnv": "vector_env", "serve": "client"}


def __getattr__(name: str) -> Any:
    """Imported on first use, so that reading settings or the codec does not load Gymnasium."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
