"""The rounds of a job over all partitions."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from distributed import Client

from .. import _core
from .._arguments import Device, DType, dtype_name, warn_of
from .._scaler import Scaler
from ._blocks import Graph, blocks_of
from ._graph import Piece, files_in, on_a_worker, on_each, origin_of
from ._output import FORMAT_OF, OutputFolder, extension_for
from ._parts import BlockPart, absolute_paths, list_parts
from ._survey import Oddity, Survey, Totals, merge_notes
from ._tasks import Placement, Tasks


class Job:
    """Its first round surveys the partitions: it settles the columns and types of the whole."""

    def __init__(
        self,
        client: Client,
        inputs: Any,
        scaler: Scaler,
        device: Device,
        open_options: Mapping[str, Any] | None,
        *,
        scales: bool,
        output: OutputFolder | None = None,
        overwrite: bool = False,
    ) -> None:
        self._client = client
        self._warned: set[str] = set()
        placement = Placement.on(client, device)
        blocks = blocks_of(client, inputs)
        self._upstream = Graph() if blocks is None else blocks.graph
        options = dict(open_options or {})
        verbatim = bool(options.pop("verbatim", False))
        if blocks is None:
            paths = absolute_paths(inputs)
            folder, slots = output and str(output.path), sum(placement.host_threads.values())
            parts, notes = on_a_worker(client, list_parts, paths, options, folder, slots)
            self._warn_of(notes)
            self._pieces = [Piece(part) for part in parts]
        elif options:
            raise ValueError("open_options are for files, and the input is a Dask collection.")
        else:
            self._pieces = [
                Piece(BlockPart(f"partition {n}"), recipe)
                for n, recipe in enumerate(blocks.recipes)
            ]
        if output is not None:
            on_a_worker(client, output.check)
        if output is not None and blocks is not None and not overwrite:
            on_a_worker(client, output.require_no_result)
        tasks = Tasks(placement, scaler, refuses_infinity=scales, verbatim=verbatim)
        self._survey = on_each(client, self._upstream, tasks.survey, self._pieces, Survey.merge)
        if odd := self._survey.odd_width() or (output and self._survey.odd_columns()):
            raise self._error_for(odd)
        if output is not None and self._survey.schema is not None:
            self._survey.schema.require_same_columns()
        if blocks is not None:
            self._pieces = [
                replace(piece, part=BlockPart(piece.part.name, shape))
                for piece, shape in zip(self._pieces, self._survey.shapes, strict=True)
            ]
        self._tasks = replace(tasks, schema=self._survey.schema)
        self._filled = [
            piece for piece, has in zip(self._pieces, self._survey.has_rows, strict=True) if has
        ]
        if scales and not self._filled:
            raise ValueError("the input is empty, so there is nothing to normalize.")

    def stats(self, warns: bool) -> _core.Stats:
        pieces = self._filled or self._pieces
        totals = self._survey.totals or self._on_each(self._tasks.stats, pieces, Totals.merge)
        if warns:
            self._warn_of(totals.notes)
        return totals.stats

    def fit(self, warns: bool) -> Scaler:
        fit = _core.SplitFit(self.stats(warns), self._tasks.scaler._native)
        while (query := fit.query()) is not None:
            pieces = [replace(piece, arguments=(query,)) for piece in self._filled]
            fit.narrow(self._on_each(self._tasks.count, pieces, _merge_counts))
        return Scaler.__new__(Scaler)._hold(fit.scaler())

    def write(
        self, folder: OutputFolder, format: str | None, scaler: Scaler, dtype: DType | None
    ) -> list[str]:
        """Return the names of the files."""
        extension = extension_for(format, self._pieces[0].part, self._tasks.schema)
        names = folder.names(len(self._filled), extension)
        how = FORMAT_OF[extension], "" if dtype is None else dtype_name(dtype)
        tasks = replace(self._tasks, scaler=scaler, is_own_data=not self._tasks.scaler.is_fitted)
        pieces = [
            replace(piece, arguments=(str(folder.staged(name)), *how))
            for piece, name in zip(self._filled, names, strict=True)
        ]
        on_a_worker(self._client, folder.begin)
        try:
            notes = self._on_each(tasks.write, pieces, merge_notes)
        except Exception:
            on_a_worker(self._client, folder.abandon)
            raise
        on_a_worker(self._client, folder.commit, names)
        self._warn_of(notes)
        return names

    def _warn_of(self, notes: list[str]) -> None:
        warn_of([note for note in notes if note not in self._warned])
        self._warned.update(notes)

    def _on_each[T](
        self, function: Callable[..., T], pieces: list[Piece], *merge: Callable[[T, T], T]
    ) -> T:
        try:
            return on_each(self._client, self._upstream, function, pieces, *merge)
        except ValueError as error:
            # Each block meets the fault of one that lacks a column, and leaves its name blank.
            if str(error).startswith((" ", ":")) and (odd := self._survey.odd_numbers(str(error))):
                raise self._error_for(odd) from None
            raise

    def _error_for(self, odd: Oddity) -> ValueError:
        piece, how = self._pieces[odd[0]], odd[1]
        origin = origin_of(files_in(piece.recipe.task))
        return ValueError(f"{piece.part.name} {how}.{origin} Give all partitions the same columns.")


def _merge_counts(counts: bytes, others: bytes) -> bytes:
    """A function of the extension module cannot be pickled."""
    return _core.SplitFit.merge(counts, others)
