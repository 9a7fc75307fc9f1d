"""A loaded model, with a plan for each of the input shapes that it has lately seen."""

from __future__ import annotations

import os
import warnings
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]

import keirin as kr

from .builder import SMALL, constant_of
from .cache import Cache
from .dimensions import shorten_shapes
from .parser import parse
from .ports import Port, check_input, port_of
from .program import Program
from .replay import Replay
from .values import TYPES, Array

Inputs = Mapping[str, npt.ArrayLike]

# A plan takes some hundreds of kilobytes beside the packed weights, which plans share.
CACHED_PLANS = 64
# Packed weights die with their last plan, and engines for other shapes may pack them otherwise.
# So this many plans outlive eviction, of those that packed at least this share of the weights.
PACKING_PLANS = 4
PACKING_SHARE = 1 / 8


def load(
    model: str | os.PathLike[str] | bytes | onnx.ModelProto,
    runtime: kr.Runtime | None = None,
    **plan_options: Any,
) -> Model:
    """Reads a model. The options are those of `Runtime.plan`, and apply to each of its plans."""
    path = None
    if not isinstance(model, (bytes, onnx.ModelProto)):
        path = Path(model)
        model = path.read_bytes()
    if isinstance(model, bytes):
        try:
            model = onnx.ModelProto.FromString(model)
        except DecodeError as error:
            raise kr.Error(f"{path or 'the data'} is not an ONNX model: {error}") from error
    return Model(model, path, runtime or kr.Runtime(), plan_options)


@dataclass(frozen=True)
class _Planned:
    plan: kr.Plan
    output_names: list[str]  # In the graph.


class Model:
    """What `load` gives. Call it with a dict of arrays, from any number of threads.

    `inputs` and `outputs` list each one's `name`, `dtype` and `dims`. Inputs for which the model
    has a default are not listed, but may be given.
    """

    def __init__(
        self,
        proto: onnx.ModelProto,
        path: Path | None,
        runtime: kr.Runtime,
        plan_options: Mapping[str, Any],
    ) -> None:
        if not proto.graph.output:
            raise kr.Error("the model has no outputs")
        self._parsed = parse(proto, path)
        self._ports = {each.name: port_of(each) for each in proto.graph.input}
        defaults = self._parsed.constants
        self.inputs: list[Port] = [
            port for port in self._ports.values() if port.name not in defaults
        ]
        self.outputs: list[Port] = [port_of(each) for each in proto.graph.output]
        self._runtime = runtime
        self._plan_options = plan_options
        self._parsed.prune()
        self._plan_time_values = self._parsed.mark_plan_time()
        self._weight_bytes = sum(array.nbytes for _, array in self._parsed.all_constants())
        self._constants: dict[int, tuple[str, kr.Constant]] = {}
        self._programs: dict[frozenset[str], Program] = {}
        self._plans: Cache[_Planned] = Cache(CACHED_PLANS)
        self._packing_plans: deque[kr.Plan] = deque(maxlen=PACKING_PLANS)
        self._program_for(frozenset(port.name for port in self.inputs))

    def __call__(self, inputs: Inputs) -> dict[str, Array]:
        arrays = _dense_arrays(inputs)
        planned = self._planned(arrays)
        results = planned.plan(arrays)
        return {port.name: results[name] for port, name in zip(self.outputs, planned.output_names)}

    def plan(self, inputs: Inputs) -> kr.Plan:
        """The plan that a call with these inputs runs."""
        return self._planned(_dense_arrays(inputs)).plan

    def _planned(self, arrays: dict[str, Array]) -> _Planned:
        key = frozenset(
            (name, array.shape, array.dtype, name in self._plan_time_values and array.tobytes())
            for name, array in arrays.items()
        )
        return self._plans.find(key) or self._plans.make(key, partial(self._make_plan, arrays))

    def _make_plan(self, arrays: dict[str, Array]) -> _Planned:
        self._check(arrays)
        try:
            graph, output_names = self._graph_for(arrays)
        except kr.Error as error:
            shapes = ", ".join(f'"{name}" {list(array.shape)}' for name, array in arrays.items())
            raise kr.Error(f"{error}; the inputs are {shapes or 'none'}", error.code) from error
        packed_before = self._runtime.cache_statistics().packed_bytes
        plan = self._runtime.plan(graph, **self._plan_options)
        packed = self._runtime.cache_statistics().packed_bytes - packed_before
        if packed > PACKING_SHARE * self._weight_bytes:
            self._packing_plans.append(plan)
        return _Planned(plan, output_names)

    def _check(self, arrays: dict[str, Array]) -> None:
        for name, array in arrays.items():
            if name not in self._ports:
                known = ", ".join(f'"{port.name}"' for port in self.inputs)
                raise kr.Error(f'the model has no input "{name}"; it takes {known or "none"}')
            check_input(self._ports[name], array)
            if name in self._plan_time_values and array.size > SMALL:
                message = f'the plan depends on the values of "{name}": new ones are planned anew'
                warnings.warn(message, stacklevel=6)
        if missing := [f'"{port.name}"' for port in self.inputs if port.name not in arrays]:
            raise kr.Error(f"missing input {', '.join(missing)}")

    def _graph_for(self, arrays: dict[str, Array]) -> tuple[kr.Graph, list[str]]:
        program = self._program_for(frozenset(arrays))
        replay = Replay(self._runtime, self._constants)
        builder = replay.builder
        scope: dict[str, Any] = {}
        for name, array in sorted(arrays.items()):
            tensor = builder.graph.input(name, TYPES[array.dtype], array.shape)
            scope[name] = array if name in self._plan_time_values else tensor
        with np.errstate(all="ignore"):
            values = replay.run(program, scope)
        names: list[str] = []
        for port, value in zip(self.outputs, values):
            is_taken = port.name in arrays or port.name in names
            names.append(f"{port.name} (output {len(names)})" if is_taken else port.name)
            result = builder.store(builder.tensor(value), TYPES[port.dtype])
            builder.graph.output(names[-1], result, kr.row_major)
        return builder.graph, names

    def _program_for(self, given: frozenset[str]) -> Program:
        """Folded, with the defaults of the inputs that are not given as constants."""
        if given not in self._programs:
            constants = {n: a for n, a in self._parsed.constants.items() if n not in given}
            unfolded = replace(self._parsed, constants=constants)
            self._share_constants(unfolded)
            with np.errstate(all="ignore"):
                program = Replay(self._runtime, self._constants).fold(unfolded, {})
            shorten_shapes(program)
            program.prune()
            self._share_constants(program)
            self._programs[given] = program
        return self._programs[given]

    def _share_constants(self, program: Program) -> None:
        """All plans must use one Constant for each weight, to share its packed forms."""
        for name, array in program.all_constants():
            if id(array) not in self._constants:
                self._constants[id(array)] = name, constant_of(array, copy=False)


def _dense_arrays(inputs: Inputs) -> dict[str, Array]:
    if not isinstance(inputs, Mapping):
        raise kr.Error(f"the inputs must be a dict of arrays by name, got {type(inputs).__name__}")
    arrays = {}
    for name, given in inputs.items():
        try:
            array = np.asarray(given, order="C")
        except (ValueError, TypeError, RuntimeError) as error:
            raise kr.Error(f'input "{name}" cannot be read as an array: {error}') from error
        arrays[name] = array if array.flags.aligned else array.copy()
    return arrays
