"""From the words of a command to a sweep that is checked, locked and ready to go on."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import chdir, closing, contextmanager
from pathlib import Path

from greenroom.checkpoints.run_folder import default_run_dir, require_unused
from greenroom.config.overrides import key_of, sweep_values
from greenroom.config.resuming import is_changeable
from greenroom.config.schema import Config
from greenroom.run.request import new_config
from greenroom.sweep.folder import FORMAT_VERSION, SweepFolder, SweepRecord, SweptRun
from greenroom.sweep.space import Space, merged
from robots.errors import InputError

log = logging.getLogger(__name__)

type Opened = tuple[SweepFolder, Config]  # that of its first run, with the sweep's settings


@contextmanager
def new_sweep(words: Sequence[str], config_dirs: Sequence[Path]) -> Iterator[Opened]:
    """Runs get numbered folders inside `run_dir`, unless that itself differs between them."""
    absolute = [str(folder.absolute()) for folder in config_dirs]
    record = SweepRecord(FORMAT_VERSION, list(words), str(Path.cwd()), absolute)
    config, added = _checked(record)
    named = "run_dir" in map(key_of, words)
    apart = named and len({own.run_dir for _, own in added}) == len(added) > 0
    root = config.run_dir if named and not apart else default_run_dir(config.experiment).absolute()
    require_unused(root)
    for number, (job, own) in enumerate(added):
        if apart:
            require_unused(own.run_dir)
        record.runs.append(SweptRun(job, str(own.run_dir if apart else number)))
    with closing(SweepFolder(root, record)) as folder:
        folder.save()
        yield folder, config


@contextmanager
def resumed_sweep(path: Path, words: Sequence[str]) -> Iterator[Opened]:
    """One value of a key that a resume may change goes to every run. Other words add runs."""
    with closing(SweepFolder(path)) as folder:
        record = folder.record
        if "run_dir" in map(key_of, words):
            raise InputError("run_dir cannot apply: a sweep's new runs are numbered in its folder.")
        single = [word for word in Space(words).words if sweep_values(word) == [word]]
        changes = [word for word in single if is_changeable(key_of(word))]
        record.words, record.changes = merged(record.words, words), merged(record.changes, changes)
        for run in record.runs:
            run.words = merged(run.words, changes)
        began = Path(record.working_folder)
        if began.is_dir() and began != Path.cwd():
            log.info("Relative paths start from %s, where the sweep began.", began)
        with chdir(began if began.is_dir() else Path.cwd()):
            config, added = _checked(record)
            for job, _ in added:
                record.runs.append(SweptRun(job, str(len(record.runs))))
            folder.save()
            yield folder, config


def _checked(record: SweepRecord) -> tuple[Config, list[tuple[list[str], Config]]]:
    """Also the runs of its grid that it lacks. A bad one is refused before any starts."""
    space, config_dirs = Space(record.words), list(map(Path, record.config_dirs))
    config = new_config([*space.first(), *space.settings], config_dirs)
    settings = config.sweep
    if settings.search == "grid" and space.intervals:
        raise InputError(
            f"{next(iter(space.intervals))} has no end of values. Add sweep.search=tpe or random, "
            "and sweep.runs=N."
        )
    if (settings.search != "grid") != bool(settings.runs):
        raise InputError("sweep.runs=N and sweep.search=tpe or random go together.")
    if (settings.search == "tpe" or settings.stop_early) and not config.eval.episodes:
        raise InputError("A search and early stopping go by the score, so eval=none cannot apply.")
    if settings.stop_early and not config.eval.every:
        raise InputError("sweep.stop_early needs scores along the way: set eval.every.")
    if settings.search != "grid" or settings.stop_early:
        import greenroom.sweep.study  # noqa: F401  # which says so if Optuna is missing
    if settings.search != "grid":
        for word in (word for values in space.choices.values() for word in values[1:]):
            new_config(merged(space.first(), [word]), config_dirs)
        return config, []
    known = {frozenset(run.words) for run in record.runs}
    jobs = [job for job in space.grid() if frozenset(job) not in known]
    return config, [(job, new_config(job, config_dirs)) for job in jobs]
