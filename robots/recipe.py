"""A class and its settings as plain data, to be built in whichever process needs it."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from robots.errors import InputError, hidden_hint, suggest


@dataclass(frozen=True)
class Recipe:
    """What a config section with a `_target_` says."""

    target: str
    settings: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def from_json(cls, section: Mapping[str, Any]) -> Self:
        settings = dict(section)
        return cls(settings.pop("_target_"), settings)

    def to_json(self) -> dict[str, Any]:
        return {"_target_": self.target, **self.settings}

    def resolve[T](self, base: type[T]) -> type[T]:
        """The target, which must subclass `base`: a stored recipe cannot call just anything."""
        try:
            found = pkgutil.resolve_name(self.target)
        except (ImportError, AttributeError, ValueError) as error:
            cause = f"{error}{hidden_hint(self.target)}"
            raise InputError(f"_target_ {self.target} cannot be imported: {cause}") from error
        if not (isinstance(found, type) and issubclass(found, base)):
            wanted = f"{base.__module__}.{base.__name__}"
            raise InputError(f"_target_ {self.target} must be a subclass of {wanted}.")
        return found

    def build(self, base: Any, *arguments: Any) -> Any:
        try:
            return self.resolve(base)(*arguments, **self.settings)
        except TypeError as error:  # a class that passes **settings on cannot be checked sooner
            for key in self.settings:
                if f"unexpected keyword argument '{key}'" in str(error):
                    hint = suggest(key, self.settings.keys() - {key})
                    raise InputError(f"{self.target} has no setting {key}. {hint}") from error
            raise
