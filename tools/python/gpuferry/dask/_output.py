"""An output folder that holds one run's files, or else cannot be read.

Workers write into a hidden folder of the run's own, under names that no reader takes for data.
While its files take the place of the old ones, a broken file lies among them, which readers refuse.
Any step may be run twice.
"""

import contextlib
import json
import os
import shutil
import uuid
from dataclasses import dataclass, field
from pathlib import Path

from .. import _core
from .._formats import DATA_EXTENSIONS, OUTPUT_FORMATS
from ._parts import RECORD, FilePart, Part, stamp_of

#: The format of each extension that is written.
FORMAT_OF = {one: name for name, extensions in OUTPUT_FORMATS.items() for one in extensions}

_STAGING, _UNFINISHED = "_gpuferry-run-", "part-unfinished"
_MARKERS = [_UNFINISHED + extension for extension in FORMAT_OF]
_SUCCESS = "_SUCCESS"
_MAX_REMOVALS = 20


def extension_for(format: str | None, first: Part, schema: _core.Schema | None) -> str:
    if format is not None:
        return OUTPUT_FORMATS[format][0]
    if isinstance(first, FilePart) and (own := _extension_of(first.path)) in FORMAT_OF:
        return own
    if schema is None or schema.is_array():
        return ".npy"
    return ".csv" if schema.is_text() else ".parquet"


def is_data_name(name: str) -> bool:
    return _extension_of(name) in DATA_EXTENSIONS


def _extension_of(name: str) -> str:
    return os.path.splitext(name.lower().removesuffix(".gz"))[1]


@dataclass(frozen=True)
class OutputFolder:
    path: Path
    run: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def staging(self) -> Path:
        return self.path / (_STAGING + self.run)

    def staged(self, name: str) -> Path:
        return self.staging / f"{name}.partial"

    @staticmethod
    def names(count: int, extension: str) -> list[str]:
        """Sorted by name, they are in the input's order."""
        digits = max(5, len(str(count - 1)))
        return [f"part-{n:0{digits}}{extension}" for n in range(count)]

    def check(self) -> None:
        """Refuse data that is not ours to remove, and would be read as a part of the result."""
        if self.path.exists() and not self.path.is_dir():
            raise NotADirectoryError(f"{self.path} is a file. Name a folder for the output.")
        ours = self._record()[1]
        for folder, inner, names in os.walk(self.path):
            inner[:] = filter(_is_visible, inner)
            for name in sorted(filter(_is_visible, names)):
                file = Path(folder, name)
                if not is_data_name(name) or name in _MARKERS:
                    continue
                if file.parent != self.path or ours.get(name) != stamp_of(str(file)):
                    raise ValueError(
                        f"the output folder holds {file}, which gpuferry.dask did not write, or "
                        "which has changed since. Move it away, or choose another folder."
                    )

    def require_no_result(self) -> None:
        if (self.path / _SUCCESS).exists() and self._record()[1]:
            raise ValueError(
                f"{self.path} holds a finished result, which the Dask collection may be reading. "
                "Choose another folder, or pass overwrite=True."
            )

    def begin(self) -> None:
        """A run that is still going on loses its staging folder too, and fails."""
        self.staging.mkdir(parents=True, exist_ok=True)
        for other in self.path.glob(_STAGING + "*"):
            if other != self.staging:
                _remove(other)

    def abandon(self) -> None:
        _remove(self.staging)

    def commit(self, names: list[str]) -> None:
        run, old = self._record()
        unfinished = self.path / (_UNFINISHED + _extension_of(names[0]))
        if run != self.run:
            self.check()
            self._require_staged(names)
            stamps = {name: stamp_of(str(self.staged(name))) for name in names}
            unfinished.write_text('"unfinished')  # The open quote fails readers of text too.
            for name in [_SUCCESS, *old]:
                (self.path / name).unlink(missing_ok=True)
            self.staged(RECORD).write_text(json.dumps({"run": self.run, "files": stamps}))
            os.replace(self.staged(RECORD), self.path / RECORD)
        for name in names:
            if not (self.path / name).exists():
                os.replace(self.staged(name), self.path / name)
        for marker in _MARKERS:
            (self.path / marker).unlink(missing_ok=True)
        (self.path / _SUCCESS).touch()
        _remove(self.staging)

    def _require_staged(self, names: list[str]) -> None:
        if absent := [name for name in names if not self.staged(name).exists()]:
            raise OSError(
                f"{self.staged(absent[0])} was written and is not there. All workers must see "
                "the same folder, and only one run at a time may write to it."
            )

    def _record(self) -> tuple[str | None, dict[str, tuple[int, ...]]]:
        """The run whose files the folder holds, and their sizes and times by name."""
        try:
            record = json.loads((self.path / RECORD).read_text())
            files = record["files"].items()
            return record["run"], {os.path.basename(name): tuple(stamp) for name, stamp in files}
        except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
            return None, {}


def _is_visible(name: str) -> bool:
    return not name.startswith(("_", "."))


def _remove(staging: Path) -> None:
    """Renaming comes first, so that a task which is still running adds nothing by that path."""
    gone = staging.with_name(_STAGING + uuid.uuid4().hex)
    with contextlib.suppress(FileNotFoundError):
        staging.rename(gone)
    # Such a task has the folder open, and may still put its file there while it is emptied.
    for _ in range(_MAX_REMOVALS):
        shutil.rmtree(gone, ignore_errors=True)
        if not gone.exists():
            break
