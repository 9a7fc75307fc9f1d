"""From the graph that Dynamo captures to functions, through AOTAutograd."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import fields
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import default_partition
from torch.fx import GraphModule

import keirin as kr

from .operators.decompositions import decompositions
from .partition import Partition
from .program import Role, program_of
from .weights import Settings

_log = logging.getLogger("keirin.torch")

# While this is a list, each graph that runs is added to it.
graphs_run: ContextVar[list[tuple[Role, Partition]] | None] = ContextVar("graphs", default=None)


def _settings_from(options: Mapping[str, Any], mode: str) -> Settings:
    known = [each.name for each in fields(Settings)]
    if unknown := sorted(options.keys() - set(known)):
        raise kr.Error(f"unknown option {unknown[0]!r}; the options are {', '.join(known)}")
    if not isinstance(options.get("frozen", False), bool):
        raise kr.Error(f"the option frozen needs True or False, got {options['frozen']!r}")
    effort = "measure" if mode.startswith("max-autotune") else "heuristic"
    return Settings(**{"effort": effort, **options})


def _compile(module: GraphModule, role: Role, settings: Settings) -> Callable[[list[Any]], Any]:
    partition = Partition(module.graph)
    if left := sorted({str(node.target) for node in partition.refusals}):
        _log.warning("PyTorch will run %s; keirin.torch.explain says why", ", ".join(left))
    program = program_of(module, partition, role, settings)

    def run(inputs: list[Any]) -> Any:
        if (listed := graphs_run.get()) is not None:
            listed.append((role, partition))
        return program(inputs)

    run._boxed_call = True  # type: ignore[attr-defined]
    return run


def backend(
    module: GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str = "default",
    name: str | None = None,
) -> Callable[..., Any]:
    """Compile a graph for `torch.compile`, which finds this function by the name "keirin".

    The option `frozen` promises that no weight will change, and `effort` is that of planning.
    """
    settings = _settings_from(options or {}, mode)

    def split(joint: GraphModule, inputs: Any, *, num_fwd_outputs: int, **more: Any) -> Any:
        forward, backward = default_partition(
            joint, inputs, num_fwd_outputs=num_fwd_outputs, **more
        )
        forward.meta["visible_outputs"] = num_fwd_outputs
        return forward, backward

    def inference(graph: GraphModule, _: Any) -> Any:
        weights = torch._guards.TracingContext.get().fw_metadata.static_input_indices
        return _compile(graph, Role("inference", weights), settings)

    def forward(graph: GraphModule, _: Any) -> Any:
        role = Role("forward", visible_outputs=graph.meta.get("visible_outputs"))
        return _compile(graph, role, settings)

    compiled: Callable[..., Any] = aot_autograd(
        inference_compiler=inference,
        fw_compiler=forward,
        bw_compiler=lambda graph, _: _compile(graph, Role("backward"), settings),
        partition_fn=split,
        decompositions=decompositions(),
        keep_inference_input_mutations=True,
    )(module, example_inputs)
    return compiled
