"""Functions of each element, with PyTorch's promotion of types."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

import keirin as kr
from keirin import Function

from ..call import FLOATS, HALVES, TYPES, Call, Operand, cast, translates

_NUMBER = (int, float)
_DERIVATIVE = kr.Form.derivative
_FROM_RESULT = kr.Form.derivative_from_result


def _operand(call: Call, value: Operand) -> kr.Tensor:
    """Return it in the result's type. For a 16-bit one, other floats stay or become f32."""
    is_wide = not isinstance(value, kr.Tensor) or value.type in (kr.f32, kr.f64)
    return call.tensor(value, kr.f32 if call.type in HALVES and is_wide else call.type)


def _apply(call: Call, function: Function, a: Operand, b: Operand) -> kr.Tensor:
    if call.type in FLOATS and isinstance(b, _NUMBER):
        return kr.pointwise(function, _operand(call, a), float(b))
    if call.type in FLOATS and isinstance(a, _NUMBER):
        return kr.pointwise(function, float(a), _operand(call, b))
    return kr.pointwise(function, _operand(call, a), _operand(call, b))


def _unary(formula: Callable[[kr.Tensor], kr.Tensor], call: Call, x: kr.Tensor) -> kr.Tensor:
    return formula(_operand(call, x))


def _of(function: Function) -> Callable[[kr.Tensor], kr.Tensor]:
    return partial(kr.pointwise, function)


_SAME_NAMES = """
    abs exp expm1 log log1p sqrt erf sin cos tan asin acos atan sinh cosh asinh acosh atanh floor
    trunc round
"""
_FORMULAS: dict[str, Callable[[kr.Tensor], kr.Tensor]] = {
    **{name: _of(Function[name]) for name in _SAME_NAMES.split()},
    "neg": lambda x: -x,
    "ceil": lambda x: -kr.pointwise(Function.floor, -x),
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / kr.pointwise(Function.sqrt, x),
    "log2": lambda x: kr.pointwise(Function.log, x) / math.log(2),
    "log10": lambda x: kr.pointwise(Function.log, x) / math.log(10),
    "exp2": lambda x: kr.pointwise(Function.power, 2.0, x),
    "bitwise_not": lambda x: ~x,
    "logical_not": lambda x: ~x,
}
_ACTIVATIONS = {
    "relu": Function.relu,
    "tanh": Function.tanh,
    "sigmoid": Function.logistic,
    "silu": Function.swish,
    "mish": Function.mish,
    "hardswish": Function.hardswish,
    "hardsigmoid": Function.hardsigmoid,
}
for _name, _formula in _FORMULAS.items():
    translates(_name)(partial(_unary, _formula))
for _name, _function in _ACTIVATIONS.items():
    translates(_name, takes_unrounded=True)(partial(_unary, _of(_function)))


def _gelu(approximate: str) -> Function:
    return Function.gelu_tanh if approximate == "tanh" else Function.gelu_erf


@translates("gelu", takes_unrounded=True)
def gelu(call: Call, x: kr.Tensor, approximate: str = "none") -> kr.Tensor:
    return kr.pointwise(_gelu(approximate), x)


@translates("leaky_relu", takes_unrounded=True)
def leaky_relu(call: Call, x: kr.Tensor, slope: float = 0.01) -> kr.Tensor:
    return kr.pointwise(Function.relu, x, alpha=slope)


@translates("elu", takes_unrounded=True)
def elu(
    call: Call, x: kr.Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1
) -> kr.Tensor:
    if scale == 1 and input_scale == 1:
        return kr.pointwise(Function.elu, x, alpha=alpha)
    return kr.select(x > 0, x, kr.pointwise(Function.expm1, x * input_scale) * alpha) * scale


@translates("hardtanh", takes_unrounded=True)
def hardtanh(call: Call, x: kr.Tensor, low: float = -1, high: float = 1) -> kr.Tensor:
    return clamp(call, x, low, high)


@translates("clamp clamp.Tensor clamp_min clamp_min.Tensor")
def clamp(
    call: Call, x: kr.Tensor, low: Operand | None = None, high: Operand | None = None
) -> kr.Tensor:
    x = _operand(call, x)
    if x.type in FLOATS and isinstance(low, _NUMBER) and isinstance(high, _NUMBER) and low <= high:
        return kr.pointwise(Function.clip, x, alpha=low, beta=high)
    if x.type not in FLOATS:  # A bound may lie beyond the type's range.
        for function, bound in ((Function.max, low), (Function.min, high)):
            if bound is not None:
                x = kr.pointwise(function, cast(x, kr.s64), call.tensor(bound, kr.s64))
        return x
    if low is not None:
        x = _apply(call, Function.max, x, low)
    return x if high is None else _apply(call, Function.min, x, high)


@translates("clamp_max clamp_max.Tensor")
def clamp_max(call: Call, x: kr.Tensor, high: Operand) -> kr.Tensor:
    return clamp(call, x, None, high)


@translates("sign sgn")
def sign(call: Call, x: kr.Tensor) -> kr.Tensor:
    return cast(x > 0, kr.s8) - cast(x < 0, kr.s8)


@translates("isnan")
def isnan(call: Call, x: kr.Tensor) -> kr.Tensor:
    return kr.pointwise(Function.ne, x, x)


@translates("isinf")
def isinf(call: Call, x: kr.Tensor) -> kr.Tensor:
    if x.type not in FLOATS:
        return call.full(call.shape, False)
    return kr.pointwise(Function.eq, abs(x), math.inf)


def _binary(function: Function, call: Call, a: Operand, b: Operand) -> kr.Tensor:
    return _apply(call, function, a, b)


def _comparison(function: Function, call: Call, a: kr.Tensor, b: Operand) -> kr.Tensor:
    values = [getattr(each, "meta", {"val": each})["val"] for each in call.node.args]
    if not isinstance(b, kr.Tensor):
        values[1] = 0 if isinstance(b, kr.Size) else b
    type = TYPES[torch.result_type(*values)]
    return kr.pointwise(function, call.tensor(a, type), call.tensor(b, type))


for _names, _function in {
    "maximum": Function.max,
    "minimum": Function.min,
    "atan2": Function.atan2,
    "remainder.Tensor remainder.Scalar remainder.Scalar_Tensor": Function.remainder,
    "fmod.Tensor fmod.Scalar": Function.fmod,
    "floor_divide floor_divide.Scalar": Function.floor_div,
    "pow.Tensor_Tensor pow.Scalar": Function.power,
    "bitwise_and.Tensor bitwise_and.Scalar logical_and": Function.bit_and,
    "bitwise_or.Tensor bitwise_or.Scalar logical_or": Function.bit_or,
    "bitwise_xor.Tensor bitwise_xor.Scalar logical_xor": Function.bit_xor,
    "__lshift__.Tensor __lshift__.Scalar bitwise_left_shift.Tensor": Function.shift_left,
    "__rshift__.Tensor __rshift__.Scalar bitwise_right_shift.Tensor": Function.shift_right,
}.items():
    translates(_names)(partial(_binary, _function))
translates("mul.Tensor mul.Scalar", takes_unrounded=True)(partial(_binary, Function.mul))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    translates(f"{_name}.Tensor {_name}.Scalar")(partial(_comparison, Function[_name]))


def _scaled(call: Call, x: Operand, alpha: float) -> Operand:
    return x if alpha == 1 else _apply(call, Function.mul, x, alpha)


@translates("add.Tensor add.Scalar", takes_unrounded=True)
def add(call: Call, a: Operand, b: Operand, alpha: float = 1) -> kr.Tensor:
    return _apply(call, Function.add, a, _scaled(call, b, alpha))


@translates("prims::fma")
def multiply_add(call: Call, a: Operand, b: Operand, c: Operand) -> kr.Tensor:
    return add(call, _apply(call, Function.mul, a, b), c)


@translates("sub.Tensor sub.Scalar")
def sub(call: Call, a: Operand, b: Operand, alpha: float = 1) -> kr.Tensor:
    return _apply(call, Function.sub, a, _scaled(call, b, alpha))


@translates("rsub.Tensor rsub.Scalar")
def rsub(call: Call, a: Operand, b: Operand, alpha: float = 1) -> kr.Tensor:
    return sub(call, b, a, alpha)


@translates("div.Tensor div.Scalar div.Tensor_mode div.Scalar_mode true_divide.Tensor")
def div(call: Call, a: Operand, b: Operand, rounding_mode: str | None = None) -> kr.Tensor:
    if rounding_mode == "trunc" and call.type in FLOATS:
        return kr.pointwise(Function.trunc, cast(_apply(call, Function.div, a, b), call.type))
    function = Function[f"{rounding_mode}_div"] if rounding_mode else Function.div
    return _apply(call, function, a, b)


@translates("pow.Tensor_Scalar")
def power(call: Call, x: kr.Tensor, exponent: Operand) -> kr.Tensor:
    if call.type not in FLOATS or not isinstance(exponent, _NUMBER):
        return _apply(call, Function.power, x, exponent)
    x = _operand(call, x)
    if abs(exponent) == 0.5:
        return _FORMULAS["sqrt" if exponent > 0 else "rsqrt"](x)
    return kr.pointwise(Function.pow, x, beta=float(exponent))


@translates("where.self")
def where(call: Call, condition: kr.Tensor, yes: Operand, no: Operand) -> kr.Tensor:
    return kr.select(condition, call.tensor(yes), call.tensor(no))


@translates("masked_fill.Scalar masked_fill.Tensor")
def masked_fill(call: Call, x: kr.Tensor, mask: kr.Tensor, value: Operand) -> kr.Tensor:
    return where(call, mask, value, x)


@translates("_to_copy clone lift_fresh_copy prims::convert_element_type")
def convert(call: Call, x: kr.Tensor, *_: Any, **__: Any) -> kr.Tensor:
    return cast(x, call.type)


@translates("copy copy_")
def copy(call: Call, _: kr.Tensor, x: Operand, non_blocking: bool = False) -> kr.Tensor:
    return call.full(call.shape, x)


@translates("threshold_backward")
def threshold_backward(call: Call, dy: kr.Tensor, x: kr.Tensor, threshold: float) -> kr.Tensor:
    return kr.select(x <= threshold, call.tensor(0), dy)


@translates("gelu_backward")
def gelu_backward(call: Call, dy: kr.Tensor, x: kr.Tensor, approximate: str = "none") -> kr.Tensor:
    return dy * kr.pointwise(_gelu(approximate), x, form=_DERIVATIVE)


def _backward(name: str, form: kr.Form, call: Call, dy: kr.Tensor, x: kr.Tensor) -> kr.Tensor:
    return dy * kr.pointwise(_ACTIVATIONS[name], x, form=form)


for _name in ("silu", "mish", "hardswish", "tanh", "sigmoid"):
    _form = _FROM_RESULT if _name in ("tanh", "sigmoid") else _DERIVATIVE
    translates(f"{_name}_backward")(partial(_backward, _name, _form))
