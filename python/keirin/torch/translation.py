"""One node of an ATen graph: whether Keirin can do it, and adding it to a graph."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import Any

import sympy
import torch
from torch.fx import Node
from torch.fx.node import map_aggregate, map_arg

import keirin as kr

from . import operators  # noqa: F401
from .call import HALVES, OPERATORS, TYPES, Builder, Call, Result, UnsupportedError, cast
from .sizes import SYMBOLIC, Size, axis_order, evaluate, expression_of, has_hint, hint_of


def value_of(node: Node) -> Any:
    """Return the fake tensor, number or tuple that stands for a node's value."""
    if node.op == "get_attr":
        return operator.attrgetter(node.target)(node.graph.owning_module)
    return node.meta.get("val")


def tensors_in(value: Any) -> list[torch.Tensor]:
    values = value if isinstance(value, (tuple, list)) else [value]
    return [each for each in values if isinstance(each, torch.Tensor)]


def symbols_in(value: Any) -> set[sympy.Symbol]:
    """Return those on which the numbers and the shapes in a structure depend."""
    found: set[sympy.Symbol] = set()

    def visit(item: Any) -> None:
        for size in item.shape if isinstance(item, torch.Tensor) else [item]:
            found.update(getattr(expression_of(size), "free_symbols", ()))

    map_aggregate(value, visit)
    return found


def _check_tensor(tensor: torch.Tensor) -> None:
    if tensor.device.type != "cpu":
        raise UnsupportedError(f"a tensor is on {tensor.device}")
    if tensor.dtype not in TYPES:
        raise UnsupportedError(f"a tensor is of {tensor.dtype}")
    if tensor.layout != torch.strided or tensor.is_nested:
        raise UnsupportedError("a tensor is sparse or nested")
    if tensor.is_neg() or tensor._is_zerotensor():
        raise UnsupportedError("a tensor's memory does not hold its values")


def could_be_result(value: Any) -> bool:
    """Return whether a value is a dense tensor whose sizes do not depend on data."""
    if not isinstance(value, torch.Tensor) or value.layout != torch.strided:
        return False
    sizes = [each for each in (*value.shape, *value.stride()) if isinstance(each, torch.SymInt)]
    return all(map(has_hint, sizes)) and axis_order(value) is not None


def _is_only_written_back(node: Node) -> bool:
    """A write to a slice is traced as a tensor with that slice's gaps, which nothing looks at."""
    writers = ("aten.slice_scatter.default", "aten.select_scatter.default", "aten.copy_.default")
    return all(str(user.target) in writers and user.args[0] is not node for user in node.users)


class Translation:
    """A node that Keirin can do. Making one of any other node raises an UnsupportedError."""

    def __init__(self, node: Node, hints: Mapping[sympy.Symbol, int]) -> None:
        """`hints` has the symbols that the graph's inputs tell, with their values for now."""
        if (found := OPERATORS.get(str(node.target))) is None:
            raise UnsupportedError("there is no translation")
        self.node = node
        self.operator = found
        value = value_of(node)
        given = [value_of(each) for each in node.all_input_nodes]
        for tensor in tensors_in(given) + tensors_in(value):
            _check_tensor(tensor)
        for tensor in tensors_in(given)[:1] + tensors_in(value)[:1]:
            if TYPES[tensor.dtype] in found.refuses:
                raise UnsupportedError(f"there is no fast kernel for {tensor.dtype}")
        self.symbols = symbols_in([given, value])
        if not self.symbols <= hints.keys():
            raise UnsupportedError("a size or a number depends on data")
        has_strides = not (found.is_view or self.overwrites or _is_only_written_back(node))
        if has_strides and not all(map(could_be_result, tensors_in(value))):
            raise UnsupportedError("its result has gaps or repeats")
        if found.check:
            found.check(*map_arg(node.args, value_of))
        self.inputs = [each for each in node.all_input_nodes if tensors_in(value_of(each))]
        self.draws = torch.Tag.nondeterministic_seeded in node.target.tags and (
            "attention" not in str(node.target)
        )
        self._arguments = map_arg(
            (node.args, node.kwargs),
            lambda each: (
                expression_of(value_of(each)) if isinstance(value_of(each), SYMBOLIC) else each
            ),
        )
        self._is_tuple = isinstance(value, (tuple, list))
        used = {user.args[1] for user in node.users if user.target is operator.getitem}
        self._results = [
            None
            if each is None
            else Result(
                TYPES[each.dtype],
                [expression_of(size) for size in each.shape],
                index in used or not self._is_tuple,
            )
            for index, each in enumerate(value if self._is_tuple else [value])
        ]
        self._try(hints)

    @property
    def overwrites(self) -> Node | None:
        """The tensor that it writes into, if it is a `copy_`."""
        return self.node.args[0] if str(self.node.target) == "aten.copy_.default" else None

    def add(
        self,
        builder: Builder,
        sizes: Mapping[sympy.Symbol, Size],
        tensor_of: Callable[[Node], kr.Tensor],
    ) -> Any:
        """Add it to a graph, and return its tensor or a list of them."""
        args, kwargs = map_aggregate(
            self._arguments,
            lambda each: tensor_of(each) if isinstance(each, Node) else evaluate(each, sizes),
        )
        results = [
            each and Result(each.type, [evaluate(size, sizes) for size in each.shape], each.is_used)
            for each in self._results
        ]
        made = self.operator.translate(Call(builder, results, self.node), *args, **kwargs)
        finished = [
            self._finish(tensor, result, index) if result and result.is_used else None
            for index, (tensor, result) in enumerate(
                zip(made if self._is_tuple else [made], results, strict=True)
            )
        ]
        return finished if self._is_tuple else finished[0]

    def _finish(self, tensor: kr.Tensor, result: Result, index: int) -> kr.Tensor:
        if tensor.rank != len(result.shape):
            tensor = kr.reshape(tensor, result.shape)
        if tensor.type == kr.f32 and result.type in HALVES and self._may_stay_unrounded(index):
            return tensor
        return cast(tensor, result.type)

    def _may_stay_unrounded(self, index: int) -> bool:
        """Rounding would end a fused chain, so it is left to a sole reader that continues one."""
        readers = list(self.node.users)
        if self._is_tuple:
            readers = [user for each in readers if each.args[1] == index for user in each.users]
        reader = OPERATORS.get(str(readers[0].target)) if len(readers) == 1 else None
        return reader is not None and reader.takes_unrounded

    def _try(self, hints: Mapping[sympy.Symbol, int]) -> None:
        """Add it to a graph of its own, which finds what the translator or the library refuses."""
        graph = kr.Graph()

        def stand_in(node: Node) -> kr.Tensor:
            value = value_of(node)
            return graph.input(node.name, TYPES[value.dtype], [*map(hint_of, value.shape)])

        builder = Builder(graph, graph.input("", kr.s64, [2]) if self.draws else None)
        try:
            made = self.add(builder, hints, stand_in)
        except kr.Error as error:
            raise UnsupportedError(str(error)) from error
        for tensor, result in zip(made if self._is_tuple else [made], self._results, strict=True):
            if tensor is None or result is None:
                continue
            expected = tuple(evaluate(size, hints) for size in result.shape)
            if tensor.dims != expected:
                raise kr.Error(f"{self.node.target} needs {expected}, but got {tensor.dims}")
