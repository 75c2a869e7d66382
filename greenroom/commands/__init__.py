"""One module for each word that may follow `python -m launch`."""

import pkgutil


def command_words() -> list[str]:
    return sorted(module.name.replace("_", "-") for module in pkgutil.iter_modules(__path__))
