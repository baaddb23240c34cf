"""A Dask collection as a recipe for each block, which the task that reads the block carries out.

As a task's result, a block could be sent to an idle worker. As an argument it cannot.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import dask.core
from dask.base import get_annotations
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, GraphNode, Task, TaskRef
from distributed import Client, futures_of

from .._arguments import is_instance

#: What `dask.annotate` says of one task, such as its `resources` or `workers`.
type Annotations = Mapping[str, Any]


@dataclass(frozen=True)
class Graph:
    tasks: dict[Any, Any] = field(default_factory=dict)
    annotations: dict[Any, Annotations] = field(default_factory=dict)  # By key.


@dataclass(frozen=True)
class Recipe:
    task: Any = None  # As an argument of a Dask `Task`, it turns into its block.
    annotations: Annotations = field(default_factory=dict)  # For the task that takes it.


class Blocks(NamedTuple):
    recipes: list[Recipe]
    graph: Graph  # The tasks that the recipes refer to.


def blocks_of(client: Client, inputs: Any) -> Blocks | None:
    """Return None for what is no Dask array, dataframe or series."""
    with client.as_current():  # To plan a sort, Dask computes.
        delayed = _delayed_blocks(inputs)
    if delayed is None:
        return None
    graph = delayed[0].dask
    if _annotated_layers(graph):
        graph = graph.cull({block.key for block in delayed})
    tasks, annotations = dict(graph), _annotations_in(graph)
    needs_of = {key: _needs_of(tasks, key) for key in tasks}
    uses = Counter(block.key for block in delayed)
    uses.update(key for needs in needs_of.values() for key in needs)

    def take_recipe(key: Any) -> Recipe:
        steps, needs, shared = {}, [key], get_annotations()
        while len(needs) == 1 and uses[step := needs[0]] == 1 and _can_move(tasks.get(step)):
            # No worker may satisfy two kinds at once.
            own = annotations.get(step)
            if own and shared and own != shared:
                break
            steps[step], needs, shared = tasks.pop(step), needs_of[step], dict(own or shared)
        task = Task(None, _make, key, steps, needs, *map(TaskRef, needs))
        return Recipe(task, {} if shared == get_annotations() else shared)

    return Blocks([take_recipe(block.key) for block in delayed], Graph(tasks, annotations))


def _make(key: Any, steps: dict[Any, Any], needs: list[Any], *values: Any) -> Any:
    known = {need: DataNode(need, value) for need, value in zip(needs, values, strict=True)}
    return dask.core.get(steps | known, [key])[0]


def _needs_of(tasks: dict[Any, Any], key: Any) -> list[Any]:
    """A graph may still have tasks as tuples, and bare values."""
    if isinstance(tasks[key], GraphNode):
        return list(tasks[key].dependencies)
    return list(dask.core.get_dependencies(tasks, key))


def _can_move(task: Any) -> bool:
    """Not what is persisted, the barrier of a shuffle, or a coroutine."""
    if isinstance(task, GraphNode):
        return not task.block_fusion and not getattr(task, "is_coro", False)
    return task is not None and not futures_of(task)


def _annotations_in(graph: Any) -> dict[Any, Annotations]:
    return {
        key: {name: it(key) if callable(it) else it for name, it in layer.annotations.items()}
        for layer in _annotated_layers(graph)
        for key in layer
    }


def _annotated_layers(graph: Any) -> list[Any]:
    layers = graph.layers.values() if isinstance(graph, HighLevelGraph) else []
    return [layer for layer in layers if layer.annotations]


def _delayed_blocks(inputs: Any) -> list[Any] | None:
    """They share one graph."""
    if is_instance(inputs, "dask.dataframe", "DataFrame", "Series"):
        return list((inputs if inputs.ndim == 2 else inputs.to_frame()).to_delayed())
    if not is_instance(inputs, "dask.array", "Array"):
        return None
    axes = [axis for axis, count in enumerate(inputs.numblocks) if axis > 0 and count > 1]
    rows = inputs.rechunk(dict.fromkeys(axes, -1)) if axes else inputs
    # Dask's fusion drops annotations, or joins them into one that no worker may satisfy.
    return list(rows.to_delayed(optimize_graph=not _annotated_layers(rows.dask)).flat)
