"""A run folder's copy of the user's modules, which is imported only with `trust_code=true`."""

import logging
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from greenroom.checkpoints.run_folder import MODULES, is_run
from greenroom.config.own_files import named_modules, own_modules
from robots.errors import InputError, RunError
from robots.paths import user_path

log = logging.getLogger(__name__)

MOST_FILES = 5000  # of one package
_TRUST = "trust_code"
_NAMING_RUNS = ("resume", "checkpoint", "init_from", "expert_from")


def keep_modules(values: Mapping[str, Any], run_dir: Path) -> None:
    """Their Python files, if the config names one of them."""
    roots = own_modules(values)
    for root in roots if named_modules(values) & {root.stem for root in roots} else ():
        files = list(islice(root.rglob("*.py"), MOST_FILES + 1)) if root.is_dir() else [root]
        if len(files) > MOST_FILES:
            log.warning("%s has over %d Python files, so the run keeps none.", root, MOST_FILES)
            continue
        for file in filter(Path.is_file, files):
            copy = run_dir / MODULES / file.relative_to(root.parent)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)


@contextmanager
def honouring_trust(words: Sequence[str]) -> Iterator[list[str]]:
    """A command's words without `trust_code`, which is applied to each run that they name."""
    from greenroom.config.overrides import key_of, parse_override  # `load_policy` is spared Hydra

    given = {word: key_of(word) for word in words}
    trusts = [parse_override(word)[1] for word, key in given.items() if key == _TRUST]
    if trusts and not isinstance(trusts[-1], bool):
        raise InputError(f"{_TRUST}={trusts[-1]}: it should be true or false.")
    paths = [str(parse_override(word)[1]) for word, key in given.items() if key in _NAMING_RUNS]
    with modules_of(paths, bool(trusts and trusts[-1]), f"{_TRUST}=true"):
        yield [word for word in words if given[word] != _TRUST]


@contextmanager
def modules_of(paths: Iterable[str | Path], trusted: bool, spelling: str) -> Iterator[None]:
    """Trusted, they come before any others. If not, a failed import says how to trust them."""
    folders = [folder for path in paths if (folder := _modules_folder(user_path(path).resolve()))]
    if trusted:
        sys.path[:0] = [str(folder) for folder in folders if str(folder) not in sys.path]
    try:
        yield
    except (InputError, RunError) as error:
        for module in (module for folder in folders for module in folder.iterdir()):
            if not trusted and f"No module named '{module.stem}'" in str(error):
                raise InputError(
                    f"{str(error).rstrip('.')}. The run keeps a copy, {module}. If you trust "
                    f"whoever made the run, import it with {spelling}"
                ) from error
        raise


def _modules_folder(path: Path) -> Path | None:
    run = next((folder for folder in (path, *path.parents[:2]) if is_run(folder)), None)
    return run / MODULES if run and (run / MODULES).is_dir() else None
