"""Compare runs on one page, or draw one run's curves.png and report.html again.

usage: greenroom report runs=[FOLDER,...] [output=PATH]
       greenroom report FOLDER... [output=PATH]

  runs    run folders, or folders with runs inside them, such as a sweep's
  output  an .html file, a .png file, or a folder to hold report.html and curves.png.
          By default one run's go in its own folder, and a comparison is comparison.html.

Runs whose configs differ only in the seed are drawn as one mean, with a band.

example: greenroom report runs/sweep runs/baseline output=sweep.html
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from greenroom.config.overrides import parse_arguments
from greenroom.tracking.logs import METRICS
from greenroom.tracking.page import Page, replace_file
from greenroom.tracking.saved_run import SavedRun
from robots.errors import InputError, suggest
from robots.paths import user_path
from robots.terminal import say

_DEEPEST = 4  # folders between the one given and a run


@dataclass(frozen=True)
class ReportArguments:
    runs: tuple[str, ...] | str = ()
    output: str | None = None


def main(arguments: list[str]) -> None:
    # A sweep's folders may have an equals sign in their names.
    bare = [word for word in arguments if "=" not in word or Path(word).exists()]
    settings = parse_arguments(ReportArguments, [word for word in arguments if word not in bare])
    named = [*bare, *([settings.runs] if isinstance(settings.runs, str) else settings.runs)]
    if not named:
        raise InputError("Name the runs to report on, as runs=[a,b] or as bare paths. See --help.")
    folders = {run.resolve(): None for name in named for run in _runs_at(user_path(name))}
    runs = [SavedRun.load(folder) for folder in folders]

    from greenroom.tracking.comparison import comparison_page  # Matplotlib is slow to import
    from greenroom.tracking.report import run_page

    if len(runs) == 1:
        page, output = run_page(runs[0]), Path(settings.output or runs[0].folder)
    else:
        page, output = comparison_page(runs), Path(settings.output or "comparison.html")
        if _is_run(output):
            raise InputError(f"output={output} is a run, with a report of its own. Name another.")
    try:
        _write(page, user_path(output))
    except OSError as error:
        raise InputError(f"output={output} cannot be written: {error.strerror}.") from error


def _runs_at(path: Path) -> list[Path]:
    if not path.exists():
        folders = [str(near) for near in path.parent.glob("*") if near.is_dir()]
        raise InputError(f"There is no folder {path}. {suggest(str(path), folders)}")
    if not (found := list(_runs_under(path, _DEEPEST))):
        raise InputError(f"{path} is not a run and has none inside it: a run has a {METRICS}.")
    return found


def _runs_under(folder: Path, depth: int) -> Iterator[Path]:
    if _is_run(folder):
        yield folder
    elif depth:
        for inner in sorted(folder.glob("[!.]*/")):
            yield from _runs_under(inner, depth - 1)


def _is_run(folder: Path) -> bool:
    return (folder / METRICS).is_file()


def _write(page: Page, output: Path) -> None:
    match output.suffix.lower():
        case ".html" | ".htm":
            files = {output: page.html()}
        case ".png":
            files = {output: page.picture}
        case _:
            files = {output / "curves.png": page.picture, output / "report.html": page.html()}
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, content)
        say(f"Wrote {path}")
