"""Lists, loads and saves the named arrays of checkpoints."""

from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from typing import Any, NamedTuple

from . import _core
from ._arguments import Call, Columns, DType, column_keys, optional_dtype_name, warn_of
from ._futures import Task, TaskFuture
from ._many import arrays_to_fill, is_array, listed
from ._operands import Data, Path, Paths, encoded_path, encoded_paths, readable, writable
from ._trees import dotted, is_branch, named_leaves

#: What NumPy takes as a basic index, for some names: `{"w": np.s_[:, :768]}`.
type Slices = Mapping[str, Any]

#: `dtype=`, `columns=` and `slices=`, as the extension module takes them.
type Selection = tuple[str | None, list[str], dict[str, Any]]


class FileEntry(NamedTuple):
    """An array of a file, or a column of a table. None stands for what is not known.

    `dtype` is None too for a column that is not numeric. `tied_to` names the earlier array whose
    values it shares.
    """

    shape: tuple[int | None, ...]
    dtype: Any
    nbytes: int | None
    tied_to: str | None


class FileInfo(Mapping[str, FileEntry]):
    """What `gf.inspect` returns: a `FileEntry` for each name, and a checkpoint's `metadata`."""

    def __init__(self, data: Paths | _core.Source) -> None:
        source = data if isinstance(data, _core.Source) else encoded_paths(data)
        entries, self.metadata, notes = _core.inspect(source)
        warn_of(notes)
        self._entries = {
            name: FileEntry(tuple(None if n < 0 else n for n in shape), *rest)
            for name, shape, *rest in entries
        }

    def __getitem__(self, name: str) -> FileEntry:
        return self._entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return f"FileInfo({self._entries!r}, metadata={self.metadata!r})"


def inspect(data: Paths | _core.Source) -> FileInfo:
    """List the arrays of a checkpoint or any other file, or a table's columns, from the headers.

    >>> gf.save({"w": np.ones((2, 3), np.float32)}, "model.safetensors", {"step": "7"})
    >>> info = gf.inspect("model.safetensors")
    >>> info["w"].shape, info["w"].nbytes, info.metadata
    ((2, 3), 24, {'step': '7'})
    """
    return FileInfo(data)


def selection_of(dtype: DType | None, columns: Columns | None, slices: Slices | None) -> Selection:
    if not isinstance(slices, Mapping | None):
        raise TypeError('slices must be a dict of names, such as {"w": np.s_[:, :768]}.')
    return optional_dtype_name(dtype), column_keys(columns), dict(slices or {})


def load_into(
    engine: _core.Engine, paths: Paths, out: Any, selection: Selection, strict: bool, call: Call
) -> None:
    outputs = [(dotted(keys), writable(leaf, call)) for keys, leaf in arrays_to_fill(out).items()]
    engine.load_into(encoded_paths(paths), outputs, selection, bool(strict), call)


def save(
    engine: _core.Engine,
    tree: Data,
    path: Path,
    metadata: Mapping[str, str] | None,
    shard_size: int | str | None,
    waits: bool,
    call: Call,
) -> Any:
    """Unless it `waits`, return the task that writes the files."""
    if not is_branch(type(tree)):
        raise TypeError(f'save takes a dict such as {{"w": w}}, not {type(tree).__name__}.')
    leaves = list(named_leaves(tree))
    if others := [keys for keys, leaf in leaves if not is_array(leaf)]:
        raise TypeError(
            f"safetensors holds only dense numeric arrays, and these are none: {listed(others)}. "
            "Leave them out, or give them as text in metadata."
        )
    texts = dict(metadata or {})
    if others := [(key,) for key, text in texts.items() if not all(map(_is_text, (key, text)))]:
        raise TypeError(f"the metadata must be text, and is not at {listed(others)}. Use str().")
    if others := [keys for keys, _ in leaves if not _is_text(dotted(keys))]:
        raise ValueError(f"safetensors needs names in UTF-8, and these are not: {listed(others)}.")
    arrays = [(dotted(keys), readable(leaf, call)) for keys, leaf in leaves]
    size = None if shard_size is None else str(shard_size)
    return engine.save(arrays, encoded_path(path), texts, size, waits, call)


def future_of(saving: Task) -> Future[None]:
    return TaskFuture([saving], lambda _: None)


def _is_text(value: object) -> bool:
    return isinstance(value, str) and value.encode(errors="replace").decode() == value
