"""What `data`, `columns`, `scaler` and `dtype` of `batches` say about the arrays of a batch."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from . import _core
from ._arguments import column_keys, is_one_column, optional_dtype_name
from ._operands import Data
from ._scaling import checked_scaler

#: An option for the one array of a batch, for each of a tuple, or for some of a dict.
type ForArrays[T] = T | tuple[T | None, ...] | Mapping[Any, T | None] | None


class BatchForm(NamedTuple):
    inputs: list[Data]
    arrays: list[_core.BatchArray]
    is_tuple: bool
    keys: list[Any]  #: Empty unless a batch is a dict.


def inputs_of(data: Data) -> list[Data]:
    """Return the inputs that lie side by side in `data`, or itself if it is one."""
    if isinstance(data, list) and any(getattr(each, "shape", ()) for each in data):
        raise TypeError("data is a list of arrays. Pass a tuple, such as (features, labels).")
    if not isinstance(data, tuple | Mapping):
        return [data]
    if not data:
        raise ValueError(f"data is an empty {type(data).__name__}.")
    return list(data.values() if isinstance(data, Mapping) else data)


def batch_form(data: Data, columns: Any, scaler: Any, dtype: Any) -> BatchForm:
    inputs = inputs_of(data)
    if isinstance(columns, list) and not all(map(is_one_column, columns)):
        columns = tuple(columns)
    if isinstance(columns, tuple | Mapping) and not columns:
        raise ValueError("columns is empty. Leave it out to get all of them.")
    options = {"columns": columns, "scaler": scaler, "dtype": dtype}
    keys = _keys_of(data, len(inputs), columns)
    if keys:
        entries = [_by_key(option, value, keys) for option, value in options.items()]
    else:
        count = len(columns) if len(inputs) == 1 and isinstance(columns, tuple) else len(inputs)
        entries = [_by_position(option, value, count) for option, value in options.items()]
    arrays = [
        _core.BatchArray(
            index if len(inputs) > 1 else 0,
            column_keys(chosen),
            is_one_column(chosen),
            None if fitted is None else checked_scaler(fitted)._native,
            optional_dtype_name(wanted),
        )
        for index, (chosen, fitted, wanted) in enumerate(zip(*entries, strict=True))
    ]
    return BatchForm(inputs, arrays, isinstance(data, tuple) or isinstance(columns, tuple), keys)


def _keys_of(data: Data, inputs: int, columns: Any) -> list[Any]:
    if isinstance(data, Mapping):
        return list(data)
    if isinstance(columns, Mapping) and inputs > 1:
        raise TypeError(
            "columns is a dict, and data is a tuple of inputs. Give data as a dict with the same "
            "keys."
        )
    return list(columns) if isinstance(columns, Mapping) else []


def _by_key(option: str, value: Any, keys: list[Any]) -> list[Any]:
    if not isinstance(value, Mapping | None):
        raise TypeError(
            f"a batch is a dict, so {option} must be one too, with any of its keys: "
            f"{', '.join(map(repr, keys))}."
        )
    given = value or {}
    for key in given:
        if key not in keys:
            raise ValueError(
                f"{option} has the key {key!r}, and a batch has only {', '.join(map(repr, keys))}."
            )
    return [given.get(key) for key in keys]


def _by_position(option: str, value: Any, count: int) -> list[Any]:
    if value is None:
        return [None] * count
    if isinstance(value, Mapping):
        raise TypeError(
            f"{option} is a dict, and a batch is none. Name its arrays with a dict as columns, "
            'such as {"x": features, "y": "label"}.'
        )
    is_several = isinstance(value, tuple) or (isinstance(value, list) and option != "columns")
    values = list(value) if is_several else [value]
    if len(values) != count:
        raise ValueError(
            f"{option} needs an entry for each array of a batch: {count}, not {len(values)}. "
            "Pass a tuple, with None for an array that needs none."
        )
    return values
