"""Overrides as people type them, made fit for Hydra's grammar."""

import re

_PLAIN = re.compile(r"[A-Za-z0-9_\-+./:@,*?|%$ ]*")
_LEFT_TO_HYDRA = re.compile(r"""['"{]|(choice|range|glob|sort|shuffle|int|float|str|bool)\(""")


def quote_value(override: str) -> str:
    """Quote what Hydra would refuse: the shell has already taken a path's quotes off."""
    key, equals, value = override.partition("=")
    if not equals or _LEFT_TO_HYDRA.match(value) or "${" in value:
        return override
    if not (value.startswith("[") and value.endswith("]")):
        return f"{key}={_quote(value)}"
    if set(value[1:-1]) & set("[{'\""):
        return override
    return f"{key}=[{','.join(_quote(item.strip()) for item in value[1:-1].split(','))}]"


def _quote(text: str) -> str:
    if _PLAIN.fullmatch(text):
        return text
    # Hydra reads backslashes as escapes only where they lead up to a quote.
    escaped = re.sub(r"(\\*)('|\Z)", lambda m: m[1] * 2 + ("\\'" if m[2] else ""), text)
    return f"'{escaped}'"
