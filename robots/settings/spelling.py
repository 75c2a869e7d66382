"""Values that keep their spelling until a setting's declared type says how to read them."""

import math
import re
from collections.abc import Callable
from typing import Any

# Hydra and OmegaConf hold plain text only, so a spelling crosses them between two characters
# that Unicode keeps for a program's own use.
_OPEN, _CLOSE = "\ufdd0", "\ufdd1"
_MARKED = re.compile(f"{_OPEN}([^{_CLOSE}]*){_CLOSE}")
_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NUMBER = re.compile(
    r"[-+]?((\d[\d_]*\.?[\d_]*|\.\d[\d_]*)(e[-+]?\d[\d_]*)?|\.?(inf|nan))", re.I | re.A
)


class Spelled(str):
    """Unquoted text with more than one reading, such as `1.10`, `010`, `no`, `None` or `a,b`."""

    @property
    def value(self) -> Any:
        """What it means where no type says that it is text."""
        text = self.lower().replace("_", "")
        if self.lower() in _TRUTHS:
            return _TRUTHS[text]
        if re.fullmatch(r"[-+]?0(x[\da-f]+|b[01]+)", text):
            return int(text, 0)
        if not _NUMBER.fullmatch(self):
            return str(self)
        return int(text) if text.lstrip("+-").isdigit() else float(re.sub(r"\.(?=[in])", "", text))


def spelled(text: str) -> Any:
    """Unquoted text as its value if that prints as it was typed, and else with its spelling."""
    value = Spelled(text).value
    if isinstance(value, str):
        return Spelled(text) if text in ("None", "NONE", "none") else text
    is_finite = not isinstance(value, float) or math.isfinite(value)
    return value if is_finite and as_text(value) == text else Spelled(text)


def as_text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def marked(values: Any) -> Any:
    """Fit for Hydra and OmegaConf."""
    return _each(values, lambda v: f"{_OPEN}{v}{_CLOSE}" if isinstance(v, Spelled) else v)


def unmarked(values: Any) -> Any:
    def restore(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if whole := _MARKED.fullmatch(value):
            return Spelled(whole[1])
        # Inside a longer text, as runs/${learner.lr} makes it, 1e-3 is 0.001.
        return _MARKED.sub(lambda m: str(Spelled(m[1]).value) if _is_power(m[1]) else m[1], value)

    return _each(values, restore)


def plain(values: Any) -> Any:
    """For where no type is declared."""
    return _each(values, lambda value: value.value if isinstance(value, Spelled) else value)


def _is_power(text: str) -> bool:
    return "e" in text.lower() and isinstance(Spelled(text).value, float)


def _each(values: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(values, dict):
        return {key: _each(value, change) for key, value in values.items()}
    if isinstance(values, list):
        return [_each(value, change) for value in values]
    return change(values)
