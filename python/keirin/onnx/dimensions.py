"""Shortens the chains in which exporters spell out a shape, so that each new plan costs less.

Concat(Unsqueeze(Gather(Shape(x), 0)), [12, 64]) becomes one node that reads x's first dimension.
Such chains are a third of the nodes of a transformer.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .builder import Builder
from .operators import OPERATORS, Operator
from .program import Node, Program
from .values import Like, Value, dims_of

# A fixed size and None, or an axis and the name of its tensor.
Entry = tuple[int, str | None]


def _spell(builder: Builder, *tensors: Like, entries: list[Entry]) -> Value:
    shapes = map(dims_of, tensors)
    sizes = [next(shapes)[number] if name else number for number, name in entries]
    return np.array(sizes, np.int64)


SPELL = Operator(_spell)


def shorten_shapes(program: Program) -> None:
    """What this leaves unused is for `Program.prune` to drop."""
    producers = {node.outputs[0]: node for node in program.nodes}

    def made_by(name: str, kind: str) -> Node | None:
        node = producers.get(name)
        return node if node and node.operator is OPERATORS[kind] else None

    def entries_of(name: str) -> list[Entry]:
        known = program.constants.get(name)
        if known is not None:
            is_list = known.ndim == 1 and known.dtype == np.int64
            return [(size, None) for size in known.tolist()] if is_list else []
        unsqueeze = made_by(name, "Unsqueeze")
        gather = unsqueeze and made_by(unsqueeze.inputs[0], "Gather")
        shape = gather and made_by(gather.inputs[0], "Shape")
        if not unsqueeze or not gather or not shape or shape.attributes:
            return []
        axis = program.constants.get(gather.inputs[1])
        axes = unsqueeze.attributes.get("axes", program.constants.get(unsqueeze.inputs[-1], []))
        if axis is None or axis.ndim != 0 or np.size(axes) != 1:
            return []
        return [(int(axis), shape.inputs[0])]

    for position, node in enumerate(program.nodes):
        parts = list(map(entries_of, node.inputs)) if node.operator is OPERATORS["Concat"] else []
        if parts and all(parts):
            entries = [entry for part in parts for entry in part]
            inputs = [name for _, name in entries if name]
            attributes = {"entries": entries}
            program.nodes[position] = replace(
                node, operator=SPELL, inputs=inputs, attributes=attributes
            )
