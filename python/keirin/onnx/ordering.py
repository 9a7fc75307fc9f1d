"""Puts each node after those whose results it reads.

ONNX demands that of a file, but ONNX Runtime does not, and its converter to float16 ignores it.
"""

from __future__ import annotations

import graphlib
import heapq
from collections.abc import Iterator

from onnx import GraphProto, NodeProto

import keirin as kr


def label_of(node: NodeProto) -> str:
    return f'node "{node.name or "".join(node.output[:1])}" ({node.op_type})'


def in_order(graph: GraphProto) -> Iterator[NodeProto]:
    """Keeps the file's order where it can."""
    nodes = list(graph.node)
    makers = {name: position for position, node in enumerate(nodes) for name in node.output if name}
    sorter: graphlib.TopologicalSorter[int] = graphlib.TopologicalSorter()
    for position, node in enumerate(nodes):
        sorter.add(position, *(makers[name] for name in _reads(node) if name in makers))
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        raise kr.Error(f"{label_of(nodes[error.args[1][0]])} depends on its own result") from None
    ready: list[int] = []
    while sorter.is_active():
        for position in sorter.get_ready():
            heapq.heappush(ready, position)
        first = heapq.heappop(ready)
        sorter.done(first)
        yield nodes[first]


def _reads(node: NodeProto) -> set[str]:
    """With what its branches take from outside."""
    names = set(node.input)
    for branch in (each.g for each in node.attribute if each.HasField("g")):
        read = {each.name for each in branch.output}.union(*map(_reads, branch.node))
        own = {each.name for each in branch.initializer}.union(*(n.output for n in branch.node))
        names |= read - own
    return names
