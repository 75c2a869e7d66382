"""What a ledger says now: each run's latest record, and questions to ask of them."""

import msgspec
from msgspec.structs import force_setattr

from greenroom.experience.records import NoteRecord, RunRecord
from robots.errors import InputError, suggest
from robots.paths import user_path


class History:
    def __init__(self) -> None:
        self.runs: dict[str, RunRecord] = {}  # by id, in the order of their latest records
        self.notes: dict[str, list[str]] = {}  # the lessons that people added, by run id
        self._last_spec = msgspec.Raw()

    def add(self, *records: RunRecord | NoteRecord) -> None:
        runs, spec = self.runs, self._last_spec
        for record in records:
            if isinstance(record, NoteRecord):
                self.notes.setdefault(record.run_id, []).append(record.lesson)
                continue
            if record.status != "submitted":
                # An unparsed spec keeps all that was read with it in memory, so it is copied out,
                # and runs of one robot share theirs.
                if record.spec != spec:
                    spec = self._last_spec = record.spec.copy()
                force_setattr(record, "spec", spec)
            runs.pop(record.run_id, None)
            runs[record.run_id] = record

    def ended(self) -> list[RunRecord]:
        """Newest first. A run that is being resumed is not among them."""
        return [run for run in reversed(self.runs.values()) if run.status != "submitted"]

    def ancestors(self, run_id: str | None) -> list[RunRecord]:
        """That run, its parent and so on, for as long as the ledger knows them."""
        line: dict[str, RunRecord] = {}
        while run_id is not None and run_id in self.runs and run_id not in line:
            line[run_id] = self.runs[run_id]
            run_id = line[run_id].parent
        return list(line.values())

    def children(self, run_id: str) -> list[RunRecord]:
        return [run for run in self.runs.values() if run.parent == run_id]

    def search(self, text: str) -> list[RunRecord]:
        """The runs that mention every word, in any case. Newest first."""
        words = text.casefold().split()
        runs = list(reversed(self.runs.values()))
        if not words:
            return runs
        texts = map(self._searchable, runs)
        return [run for run, t in zip(runs, texts, strict=True) if all(w in t for w in words)]

    def find(self, name: str) -> RunRecord:
        """The run with this id, in this folder, or with an id or folder name that fits it alone."""
        if name in self.runs:
            return self.runs[name]
        runs, folder = list(self.runs.values()), str(user_path(name).resolve())
        if in_folder := [run for run in runs if run.run_dir == folder]:
            return in_folder[-1]
        fitting = [r for r in runs if r.run_id.startswith(name) or r.run_dir.endswith(f"/{name}")]
        if len(fitting) == 1:
            return fitting[0]
        if fitting:
            ids = ", ".join(run.run_id for run in fitting[-10:])
            raise InputError(f"run={name} fits {len(fitting)} runs. Give one id, such as: {ids}.")
        names = {known for run in runs[-1000:] for known in (run.run_id, run.name)}
        raise InputError(f"The ledger has no run '{name}'. {suggest(name, names)}")

    def _searchable(self, run: RunRecord) -> str:
        datasets = (*run.datasets, *run.datasets_left)
        parts = [
            *(value for value in msgspec.structs.astuple(run) if isinstance(value, str)),
            *run.tasks,
            *run.test_tasks,
            *(f"{dataset.path} {dataset.fingerprint}" for dataset in datasets),
            *setting_words(run),
            *self.notes.get(run.run_id, ()),
        ]
        return " ".join(parts).casefold()


def setting_words(run: RunRecord) -> list[str]:
    """The run's own settings as `key=value`."""
    return [
        f"{key}={value if isinstance(value, str) else msgspec.json.encode(value).decode()}"
        for key, value in run.settings.items()
    ]
