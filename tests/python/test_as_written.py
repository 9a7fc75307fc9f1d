"""Random graphs over all types give NumPy's bits, node by node.

The nodes are those whose results are defined to the last bit, and the data lies on ties, limits,
signed zeros, NaN and infinity. KEIRIN_TEST_SEED is the first seed, and KEIRIN_TEST_COUNT how many.
"""

import operator
import os
from dataclasses import dataclass

import keirin as kr
import numpy as np
import pytest
from keirin import Function, ReduceMode
from ml_dtypes import bfloat16, finfo, float8_e4m3fn, float8_e5m2

FIRST_SEED = int(os.environ.get("KEIRIN_TEST_SEED", "1"))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("KEIRIN_TEST_COUNT", "1500")))

SIGNED = {kr.s8: np.int8, kr.s16: np.int16, kr.s32: np.int32, kr.s64: np.int64}
UNSIGNED = {kr.u8: np.uint8, kr.u16: np.uint16, kr.u32: np.uint32, kr.u64: np.uint64}
INTEGERS = SIGNED | UNSIGNED
FLOATS = {kr.f16: np.float16, kr.bf16: bfloat16, kr.f32: np.float32, kr.f64: np.float64}
STORAGE = {kr.f8_e5m2: float8_e5m2, kr.f8_e4m3: float8_e4m3fn}
DTYPES = {kr.boolean: np.bool_, **INTEGERS, **FLOATS, **STORAGE}

COMPARISONS = {
    Function.eq: np.equal,
    Function.ne: np.not_equal,
    Function.lt: np.less,
    Function.le: np.less_equal,
    Function.gt: np.greater,
    Function.ge: np.greater_equal,
}
# NumPy's own leave it to the CPU which of +0 and -0 is the greater.
EXTREMES = {
    Function.min: lambda a, b: np.where((b < a) | (b != b), b, a),
    Function.max: lambda a, b: np.where((b > a) | (b != b), b, a),
}
ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod]
BITWISE = [operator.and_, operator.or_, operator.xor]
UNARY = {
    Function.abs: np.abs,
    Function.square: np.square,
    Function.relu: lambda x: np.where(x < 0, np.zeros_like(x), x),
}
OF_FLOATS = {Function.floor: np.floor, Function.round: np.rint, Function.trunc: np.trunc}
NUMBERS = [0, 1, 2, 3, 7, 10, 41, 60, 127]
FRACTIONS = [-0.0, 0.1, 0.5, 0.7, 1.5, 2.5, 0.500001, 255, 255.5, 2049, 1.7e9, 2**24 + 1, 2.0**63]
FRACTIONS += [32767.5, 65535, 3e9, 2.0**32, 1.5 * 2.0**63, 2.0**64]


def edges_of(type_):
    if type_ is kr.boolean:
        return np.array([False, True])
    if type_ in INTEGERS:
        limits = np.iinfo(DTYPES[type_])
        large = [
            31,
            32,
            63,
            64,
            82,
            4097,
            123456789,
            2**24 + 1,
            2**31 + 2**7 + 1,
            2**32 + 5,
            2**53 + 1,
            2**62 + 12345,
            2**63,
            2**63 + 2**39 + 1,
        ]
        values = [sign * each for each in NUMBERS + large for sign in (1, -1)]
        values += [limits.min, limits.min + 1, limits.max - 1, limits.max]
        return np.array([it for it in values if limits.min <= it <= limits.max], DTYPES[type_])
    limits = finfo(DTYPES[type_])
    extremes = [limits.max, limits.tiny, limits.smallest_subnormal, np.inf, np.nan]
    values = np.array([*NUMBERS, 82, 164, *FRACTIONS, *map(float, extremes)])
    return converted(np.concatenate([values, -values]), type_)


def converted(x, type_):
    """As `kr.convert` defines it. NumPy truncates a float, and leaves its overflow undefined."""
    dtype = DTYPES[type_]
    is_float = x.dtype.kind not in "biu"
    if is_float and type_ in INTEGERS:
        limits = np.iinfo(dtype)
        whole = np.nan_to_num(np.rint(x.astype(np.float64)), nan=0)
        saturated = [min(max(int(it), limits.min), limits.max) for it in whole.flat]
        return np.array(saturated, dtype).reshape(x.shape)
    if type_ in (kr.bf16, *STORAGE) or (is_float and x.dtype.itemsize < 4):
        narrow = x.astype(np.float32)
        if x.dtype.itemsize >= 4:  # ml_dtypes would round twice, so the first time is to odd.
            exact, rounded = x.astype(object), narrow.astype(object)  # Python compares exactly.
            is_inexact = (rounded != exact) & (x == x)
            bits = narrow.view(np.uint32) - (is_inexact & (np.abs(rounded) > np.abs(exact)))
            narrow = (bits | is_inexact).astype(np.uint32).view(np.float32)
        x = np.clip(narrow, -448, 448) if type_ is kr.f8_e4m3 else narrow
    return x.astype(dtype)


@dataclass
class Node:
    tensor: kr.Tensor
    array: np.ndarray
    text: str

    @property
    def type(self):
        return self.tensor.type

    @property
    def wide(self):
        """A 16-bit float computes in f32."""
        return self.array.astype(np.float32) if self.type in (kr.f16, kr.bf16) else self.array


class RandomGraph:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.graph = kr.Graph()
        self.inputs = {}
        self.nodes = []
        size = self.pick([1, 3, 8, 19, 67])
        self.dims = (size, size)
        node = self.leaf(self.pick([kr.boolean, *INTEGERS, *FLOATS, kr.f32, kr.f32]))
        for _ in range(self.pick([1, 2, 4, 8, 24])):
            node = self.step(self.pick(self.nodes) if self.nodes and self.one_in(6) else node)

    def pick(self, choices):
        return list(choices)[self.random.integers(len(choices))]

    def one_in(self, count):
        return self.random.integers(count) == 0

    def leaf(self, type_, array=None):
        if array is None:
            dims = [1 if self.one_in(4) else size for size in self.dims]
            array = self.random.choice(edges_of(type_), dims)
        name = f"x{len(self.inputs)}"
        if self.one_in(4):
            return Node(self.graph.constant("", array), array, f"constant {type_.name}")
        self.inputs[name] = array
        return Node(self.graph.input(name, type_, array.shape), array, f"{name} {type_.name}")

    def partner(self, type_):
        known = [node for node in self.nodes if node.type is type_]
        return self.pick(known) if known and self.one_in(2) else self.leaf(type_)

    def add(self, tensor, array, name, *arguments):
        """A 16-bit float may be held wider until a conversion, so it gets one."""
        if tensor.type in (kr.f16, kr.bf16):
            tensor, array = kr.convert(tensor, tensor.type), converted(array, tensor.type)
        texts = [each.text if isinstance(each, Node) else repr(each) for each in arguments]
        assert array.dtype == DTYPES[tensor.type], f"{name} of {texts}"
        self.nodes.append(Node(tensor, array, f"{name}({', '.join(t[:200] for t in texts)})"))
        return self.nodes[-1]

    def step(self, x):
        steps = [self.convert, self.view]
        if x.type not in STORAGE:
            steps += [self.binary, self.binary, self.compare, self.select, self.reduce]
        if x.type in INTEGERS or x.type in FLOATS:
            steps += [self.binary, self.with_number, self.with_number, self.unary, self.multiply]
        if x.type is kr.f32:
            steps.append(self.requantize)
        return self.pick(steps)(x)

    def convert(self, x, type_=None):
        type_ = type_ or self.pick(DTYPES)
        return self.add(kr.convert(x.tensor, type_), converted(x.array, type_), type_.name, x)

    def view(self, x):
        if self.one_in(2):
            return self.add(kr.transpose(x.tensor, [1, 0]), x.array.T, "transpose", x)
        cut = x.array.shape[1] // 2
        left, right = kr.split(x.tensor, 1, [cut, x.array.shape[1] - cut])
        return self.add(kr.concat([right, left], 1), np.roll(x.array, -cut, 1), "roll", x)

    def binary(self, x):
        if x.type is kr.boolean:
            functions, y = BITWISE, self.partner(kr.boolean)
        elif x.type in INTEGERS:
            functions = [*ARITHMETIC, *BITWISE, operator.lshift, operator.rshift, np.fmod]
            y = self.partner(self.pick([x.type, x.type, self.pick(INTEGERS)]))
            if np.result_type(x.array, y.array) == np.float64:  # Of u64 and a signed type.
                functions = [operator.add, operator.sub, operator.mul]
        else:
            functions = [*ARITHMETIC, operator.truediv, operator.truediv, np.fmod]
            y = self.partner(self.pick([x.type, x.type, x.type, kr.f32, kr.f64]))
        a, b = (y, x) if self.one_in(2) else (x, y)
        function = self.pick([*functions, *EXTREMES])
        if function in EXTREMES:
            result = kr.pointwise(function, a.tensor, b.tensor), EXTREMES[function](a.wide, b.wide)
        elif function is np.fmod:
            result = kr.pointwise(Function.fmod, a.tensor, b.tensor), np.fmod(a.wide, b.wide)
        else:
            result = function(a.tensor, b.tensor), function(a.wide, b.wide)
        return self.add(*result, str(function), a, b)

    def with_number(self, x):
        is_float = x.type in FLOATS
        function = self.pick([*ARITHMETIC, *([operator.truediv] * 2 if is_float else BITWISE)])
        number = self.pick(NUMBERS + FRACTIONS if is_float else NUMBERS)
        apply = (lambda x: function(number, x)) if self.one_in(3) else lambda x: function(x, number)
        return self.add(apply(x.tensor), apply(x.wide), str(function), x, number)

    def unary(self, x):
        if self.one_in(4):
            return self.add(-x.tensor, -x.wide, "negative", x)
        if x.type in INTEGERS and self.one_in(4):
            return self.add(~x.tensor, ~x.wide, "invert", x)
        functions = UNARY | OF_FLOATS | {Function.sqrt: np.sqrt} if x.type in FLOATS else UNARY
        function = self.pick(functions)
        result = kr.pointwise(function, x.tensor), functions[function](x.wide)
        return self.add(*result, function.name, x)

    def compare(self, x):
        others = [x.type, x.type, *INTEGERS] if x.type in INTEGERS else [x.type]
        function, y = self.pick(COMPARISONS), self.partner(self.pick(others))
        result = kr.pointwise(function, x.tensor, y.tensor), COMPARISONS[function](x.wide, y.wide)
        return self.add(*result, function.name, x, y)

    def select(self, x):
        condition = self.partner(self.pick([kr.boolean, kr.boolean, kr.s64, kr.f32]))
        y = self.partner(x.type)
        tensor = kr.select(condition.tensor, x.tensor, y.tensor)
        return self.add(
            tensor, np.where(condition.array, x.wide, y.wide), "select", condition, x, y
        )

    def reduce(self, x):
        if x.type in FLOATS:
            x = self.convert(x, self.pick(INTEGERS))
        modes = {"sum": np.add, "product": np.multiply, "min": np.minimum, "max": np.maximum}
        mode, axes = self.pick(modes), self.pick([(0,), (1,), (0, 1)])
        total = np.uint64 if x.type is kr.u64 else np.int64
        dtype = total if mode in ("sum", "product") else None
        array = modes[mode].reduce(x.array, axes, dtype, keepdims=True)
        return self.add(kr.reduce(x.tensor, ReduceMode[mode], axes), array, mode, x, axes)

    def multiply(self, x):
        """Floats are made small whole numbers, whose sums are exact in any order."""
        is_float = x.type in FLOATS
        if is_float:
            x = self.convert(self.convert(x, kr.s8), kr.f32)
        others = [kr.u8, kr.u64] if x.type is kr.u64 else [kr.s8, x.type, kr.s32]
        type_ = kr.s8 if is_float else self.pick(others)
        weights = self.random.choice(edges_of(type_), (x.array.shape[1], self.dims[1]))
        w = self.leaf(kr.f32, weights.astype(np.float32)) if is_float else self.leaf(type_, weights)
        if is_float:  # A sum of zeros may have either sign, until 0 is added.
            return self.add(x.tensor @ w.tensor + 0, x.array @ w.array + 0, "matmul", x, w)
        dtype = np.uint64 if x.type is kr.u64 else np.result_type(x.array, np.int32)
        return self.add(x.tensor @ w.tensor, x.array.astype(dtype) @ weights, "matmul", x, w)

    def requantize(self, x):
        type_ = self.pick([kr.u8, kr.s8, kr.u16, kr.s16])
        scale = self.leaf(kr.f32, np.float32([self.pick([1, 0.1, 3, 41, 1 / 255])]))
        zero_point = self.leaf(type_, self.random.choice(edges_of(type_), 1))
        parameters = {"scale": scale.tensor, "zero_point": zero_point.tensor}
        codes = converted(np.rint(x.array / scale.array) + zero_point.array, type_)
        stored = self.add(kr.quantize(x.tensor, type_, **parameters), codes, "quantize", x)
        values = (codes.astype(np.float32) - zero_point.array) * scale.array
        return self.add(kr.dequantize(stored.tensor, **parameters), values, "dequantize", stored)


def first_difference(found, wanted):
    """Any NaN is as good as another."""
    assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
    bits = f"u{found.itemsize}"
    differs = (found.view(bits) != wanted.view(bits)) & ((found == found) | (wanted == wanted))
    if not differs.any():
        return None
    index = tuple(np.argwhere(differs)[0])
    return f"{found[index]!r} at {index}, not {wanted[index]!r}"


def faults(seeds):
    """Each graph runs with its last node as the only output, which fuses most, then with all."""
    runtimes = [kr.Runtime(kr.cpu(each), threads=2) for each in kr.cpu_instruction_sets()]
    for seed in seeds:
        with np.errstate(all="ignore"):
            random = RandomGraph(seed)
        outputs = {}
        for nodes in (random.nodes[-1:], random.nodes[:-1]):
            for node in nodes:
                outputs[name := f"y{len(outputs)}"] = node
                random.graph.output(name, node.tensor)
            plans = [runtime.plan(random.graph) for runtime in runtimes]
            assert not any(plan.uses_reference for plan in plans), f"seed {seed}"
            plans.append(runtimes[0].plan(random.graph, filter=kr.Filter(keep=["reference"])))
            for plan in plans:
                results = plan(random.inputs)
                for name, node in [*list(outputs.items())[1:], ("y0", outputs["y0"])]:
                    with np.errstate(all="ignore"):
                        difference = first_difference(results[name], np.asarray(node.array))
                    if difference:
                        yield f"seed {seed}: {node.text} gave {difference}\n{plan}"


def test_every_node_has_the_bits_that_numpy_gives():
    assert next(faults(SEEDS), None) is None


def by_reciprocal(x, number):
    return kr.linear(x, 1 / number) if number else kr.pointwise(Function.div, x, number)


def unrounded_quantize(x, type_, scale, zero_point):
    return kr.convert(x / scale + zero_point, type_)


@pytest.mark.parametrize(
    ("owner", "name", "shortcut"),
    [
        (
            kr.Tensor,
            "__truediv__",
            lambda x, y: (
                kr.pointwise(Function.div, x, y)
                if isinstance(y, kr.Tensor)
                else by_reciprocal(x, y)
            ),
        ),
        (kr.Tensor, "__neg__", lambda x: kr.pointwise(Function.sub, 0, x)),
        (kr, "quantize", unrounded_quantize),
    ],
)
def test_a_shortcut_that_changes_a_bit_is_caught(monkeypatch, owner, name, shortcut):
    monkeypatch.setattr(owner, name, shortcut)
    assert "gave" in next(faults(range(1, 1501)))


def test_numbers_beyond_s64_are_integers():
    values = np.array([2**63 - 1, 2**64 - 2, 2**64 - 1], np.uint64)
    graph = kr.Graph()
    x = graph.input("x", kr.u64, values.shape)
    cases = [
        (x < 2**63, [True, False, False]),
        (kr.convert(x, kr.s64) < 2**63, [True, True, True]),
        (kr.pointwise(Function.eq, x, 2**64 - 1), [False, False, True]),
        (x + 2**63, [2**64 - 1, 2**63 - 2, 2**63 - 1]),
        (x & (2**64 - 2), [2**63 - 2, 2**64 - 2, 2**64 - 2]),
        (kr.pad(kr.slice(x, 0, 0, 0), [1], value=2**53 + 1), [2**53 + 1] * 2),
        (kr.triangular_mask(kr.slice(x, 0, 2, 3), 1, 2), [[True, True]]),
    ]
    for position, (tensor, _) in enumerate(cases):
        graph.output(str(position), tensor)
    results = kr.Runtime().plan(graph)({"x": values})
    assert [results[str(it)].tolist() for it in range(len(cases))] == [it for _, it in cases]
    with pytest.raises(kr.Error, match="does not fit in s64"):
        kr.convert(x, kr.s64) + 2**63
