"""What Keirin ran of one call, and what it left to PyTorch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch._dynamo.utils import graph_break_reasons
from torch.utils._pytree import tree_leaves

import keirin as kr

from .compiling import backend, graphs_run
from .partition import Partition
from .program import Role
from .weights import profiles


@dataclass
class Explanation:
    """It prints as a report. Operators have names such as "aten.add.Tensor"."""

    graphs: list[str] = field(default_factory=list)  # Each is inference, forward or backward.
    in_keirin: Counter[str] = field(default_factory=Counter)
    in_pytorch: Counter[tuple[str, str]] = field(default_factory=Counter)  # With the reason.
    graph_breaks: list[str] = field(default_factory=list)  # Why Dynamo left code uncompiled.
    profiles: list[kr.Profile] = field(default_factory=list)  # Of each plan that ran.

    def __str__(self) -> str:
        lines = [
            f"Graphs: {', '.join(self.graphs) or 'none'}",
            f"Operators in Keirin: {self.in_keirin.total()}",
            f"Operators in PyTorch: {self.in_pytorch.total()}",
        ]
        lines += [f"  {count} of {name}: {why}" for (name, why), count in self.in_pytorch.items()]
        return "\n".join(lines + [f"Dynamo broke a graph: {why}" for why in self.graph_breaks])


@contextmanager
def recording() -> Iterator[Explanation]:
    """Explain the compiled code that runs on this thread in a block, once that has ended."""
    explanation = Explanation()
    graphs: list[tuple[Role, Partition]] = []
    earlier_breaks = len(graph_break_reasons)
    earlier_graphs, earlier_profiles = graphs_run.set(graphs), profiles.set(explanation.profiles)
    try:
        yield explanation
    finally:
        graphs_run.reset(earlier_graphs)
        profiles.reset(earlier_profiles)
    for role, partition in graphs:
        explanation.graphs.append(role.name)
        explanation.in_keirin.update(str(node.target) for node in partition.translations)
        explanation.in_pytorch.update(
            (str(node.target), why) for node, why in partition.refusals.items()
        )
    breaks = [each.reason.splitlines()[0] for each in graph_break_reasons[earlier_breaks:]]
    explanation.graph_breaks = list(dict.fromkeys(breaks))


def _leaves_under(outputs: list[torch.Tensor]) -> list[torch.Tensor]:
    seen = set()
    waiting = [each.grad_fn for each in outputs]
    while waiting:
        if (function := waiting.pop()) is not None and function not in seen:
            seen.add(function)
            waiting += [following for following, _ in function.next_functions]
    return [function.variable for function in seen if hasattr(function, "variable")]


def explain(model: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Explanation:
    """Compile a module or a function anew, call it once, and say who ran what.

    If its outputs have gradients, the backward pass runs too. No `grad` is changed by that.
    """
    # A back end of its own makes Dynamo trace again, and so say again where it breaks the graph.
    own = {"backend": partial(backend), "isolate_recompiles": True}
    compiled = torch.compile(getattr(model, "_orig_mod", model), **own)
    with recording() as explanation:
        results = tree_leaves(compiled(*args, **kwargs))
        if outputs := [each for each in results if getattr(each, "grad_fn", None)]:
            seeds = [torch.ones_like(each) for each in outputs]
            torch.autograd.grad(outputs, _leaves_under(outputs), seeds, allow_unused=True)
    return explanation
