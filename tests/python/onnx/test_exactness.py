"""Models whose results are defined to the last bit, from constant and from changing inputs."""

import keirin as kr
import numpy as np
import pytest
from small_models import model_of

F32_MAX = float(np.finfo(np.float32).max)
HIDDEN_KEY = """(float[1, 1] q, float[1, 2] k, bool[2] m, float[2, 1] v) => (float[1, 1] y) {
    s = MatMul(q, k)  masked = Where(m, s, fill)  p = Softmax(masked)  y = MatMul(p, v) }"""
f32, i32, i64, u8 = np.float32, np.int32, np.int64, np.uint8

# The graph, its inputs, its constants and its result.
CASES = {
    "division": (
        "(float[3] x) => (float[1, 3] y) { q = Div(x, d)  u = Unsqueeze(q, axes)  y = Floor(u) }",
        {"x": f32([41, 82, 164])},
        {"d": f32(41), "axes": i64([0])},
        f32([[1, 2, 4]]),
    ),
    "division of a product": (
        "(float[3, 1] x) => (float[3, 1] y) { p = MatMul(x, w)  q = Div(p, d)  y = Floor(q) }",
        {"x": f32([[41], [82], [164]])},
        {"w": f32([[1]]), "d": f32(41)},
        f32([[1], [2], [4]]),
    ),
    "difference under a root": (
        "(float[1] x) => (float[1] y) { q = Div(x, d)  r = Sub(one, q)  y = Sqrt(r) }",
        {"x": f32([255])},
        {"d": f32(255), "one": f32(1)},
        f32([0]),
    ),
    "subtracts first": (
        "(float[1] x) => (float[1] y) { r = Sub(x, a)  y = Div(r, b) }",
        {"x": f32([1.7e9])},
        {"a": f32(1.7e9), "b": f32(60)},
        f32([0]),
    ),
    "mean": (
        f"(float[1] x) => (float[1] y) {{ y = Mean({', '.join('x' * 41)}) }}",
        {"x": f32([1])},
        {},
        f32([1]),
    ),
    "f32 into int64": (
        "(float[1] x) => (int64[1] y) { p = Mul(x, ten)  y = Cast<to = 7>(p) }",
        {"x": f32([0.7])},
        {"ten": f32(10)},
        i64([7]),
    ),
    "floats that fit no integer": (
        "(float[4] x) => (int32[4] y) { y = Cast<to = 6>(x) }",
        {"x": f32([3e9, -3e9, np.nan, -1.9])},
        {},
        i32([2**31 - 1, -(2**31), 0, -1]),
    ),
    "fmod": (
        "(float[2] a, float[2] b) => (float[2] y) { y = Mod<fmod = 1>(a, b) }",
        {"a": f32([1e9, 1]), "b": f32([7, 0.1])},
        {},
        f32([6, 0.099999987]),
    ),
    "signed zeros": (
        "(float[1] x) => (float[3] y) { n = Neg(x)  p = Add(n, zeros)  c = Ceil(n)"
        "  all = Concat<axis = 0>(n, p, c)  y = Reciprocal(all) }",
        {"x": f32([0])},
        {"zeros": f32([0])},
        f32([-np.inf, np.inf, -np.inf]),
    ),
    "not a hardswish": (
        "(float[1] x) => (float[1] y) { c = Clip(x, zero, top)  y = Mul(x, c) }",
        {"x": f32([0.001])},
        {"zero": f32(0), "top": f32(F32_MAX)},
        f32([0.001]) ** 2,
    ),
    "quantising": (
        "(float[1] x) => (uint8[1] y) { y = QuantizeLinear(x, one, z) }",
        {"x": f32([0.500001])},
        {"one": f32(1), "z": u8(128)},
        u8([129]),
    ),
    "requantising joined parts": (
        "(uint8[1] x) => (uint8[2] y) { a = DequantizeLinear(x, s)  b = DequantizeLinear(x, one)"
        "  all = Concat<axis = 0>(a, b)  y = QuantizeLinear(all, one, z) }",
        {"x": u8([1])},
        {"s": f32(0.500001), "one": f32(1), "z": u8(128)},
        u8([129, 129]),
    ),
    "int32 wraps": (
        "(int32[1] x) => (int32[1] y) { p = Mul(x, a)  y = Mod(p, b) }",
        {"x": i32([123456789])},
        {"a": i32(31), "b": i32(1000)},
        i32([163]),
    ),
    "narrowing": (
        "(int32[1] x, int64[1] w) => (int32[2] y) { b = Cast<to = 2>(x)  p = Cast<to = 6>(b)"
        "  q = Cast<to = 6>(w)  y = Concat<axis = 0>(p, q) }",
        {"x": i32([0x12345678]), "w": i64([2**32 + 5])},
        {},
        i32([120, 5]),
    ),
    "int64 remainder": (
        "(int64[1] x) => (int64[1] y) { y = Mod(x, d) }",
        {"x": i64([4611686018427400249])},
        {"d": i64(13)},
        i64([12]),
    ),
    "int64 quotient and power": (
        "(int64[2] x) => (int64[2] y) { p = Pow(x, e)  y = Div(p, d) }",
        {"x": i64([3, -3])},
        {"e": i64(39), "d": i64(2)},
        i64([3**39 // 2, -(3**39 // 2)]),
    ),
    "int32 matmul": (
        "(int32[1, 1] x) => (int32[1, 1] y) { y = MatMul(x, x) }",
        {"x": i32([[4097]])},
        {},
        i32([[16785409]]),
    ),
    "integer matmul, and then an integer sum": (
        "(uint8[1, 601] a, uint8[601, 1] b) => (int32[1, 1] y) { p = MatMulInteger(a, b, z)"
        "  y = Add(p, two) }",
        {"a": np.full((1, 601), 255, u8), "b": np.full((601, 1), 255, u8)},
        {"z": u8(2), "two": i32(2)},
        i32([[253 * 255 * 601 + 2]]),
    ),
    "integer matmul of one element": (
        "(uint8[1, 601] a, uint8[601, 1] b) => (int32[1, 1] y) { y = MatMulInteger(a, b, z) }",
        {"a": np.full((1, 601), 255, u8), "b": np.full((601, 1), 255, u8)},
        {"z": u8(2)},
        i32([[253 * 255 * 601]]),
    ),
    "int32 mean": (
        "(int32[2] x) => (int32[1] y) { y = ReduceMean(x) }",
        {"x": i32([2**31 - 1, 2**31 - 4])},
        {},
        i32([2**31 - 3]),
    ),
    "int64 mean": (
        "(int64[4, 3] x) => (int64[4, 1] y) { y = ReduceMean(x, axes) }",
        {"x": i64([[2**63 - 1] * 3, [-(2**63)] * 3, [2**62, 2**62, 2**62 + 5], [-4, 0, -1]])},
        {"axes": i64([1])},
        i64([[2**63 - 1], [-(2**63)], [2**62 + 1], [-1]]),
    ),
    "int32 into bfloat16": (
        "(int32[1] x) => (float[1] y) { narrow = Cast<to = 16>(x)  y = Cast<to = 1>(narrow) }",
        {"x": i32([2**30 + 2**22 + 1])},
        {},
        f32([2**30 + 2**23]),
    ),
    "wide zero point": (
        "(int32[1] x) => (float[1] y) { y = DequantizeLinear(x, one, z) }",
        {"x": i32([2**24 + 1])},
        {"one": f32(1), "z": i32(2**24)},
        f32([1]),
    ),
    "squares beyond float16": (
        "(float16[1, 1, 2] x) => (float16[1, 1, 2] y) { p = LpPool<kernel_shape = [2]>(x)"
        "  g = GlobalLpPool(x)  y = Concat<axis = 2>(p, g) }",
        {"x": np.float16([[[300, 400]]])},
        {},
        np.float16([[[500, 500]]]),
    ),
    "one square beyond float16": (
        "(float16[1, 1, 1] x) => (float16[1, 1, 1] y) { y = LpPool<kernel_shape = [1]>(x) }",
        {"x": np.float16([[[300]]])},
        {},
        np.float16([[[300]]]),
    ),
    "a norm beyond float16": (
        "(float16[4] x) => (float16[4] y) { y = LpNormalization(x) }",
        {"x": np.full(4, 60000, np.float16)},
        {},
        np.full(4, 0.5, np.float16),
    ),
    "the longest step": (
        "(float[3] x) => (float[1] y) { y = Slice(x, last, lowest, first, lowest) }",
        {"x": f32([1, 2, 3])},
        {"last": i64([-1]), "first": i64([0]), "lowest": i64([-(2**63)])},
        f32([3]),
    ),
    "order of large integers": (
        "(int64[3] x) => (int64[3] y) "
        "{ a = ArgMax(x)  v, t = TopK(x, k)  y = Concat<axis = 0>(a, t) }",
        {"x": i64([2**60, 2**60 + 2, 2**60 + 1])},
        {"k": i64([2])},
        i64([1, 1, 2]),
    ),
    "a byte that was a boolean": (
        "(float[2] x) => (uint8[2] y) { g = Greater(x, zero)  m = Cast<to = 2>(g)"
        "  c = CastLike(top, m)  y = Mul(m, c) }",
        {"x": f32([1, -1])},
        {"zero": f32(0), "top": i64(255)},
        u8([255, 0]),
    ),
    "long dequantised sum": (
        "(uint8[1, 70000] a) => (float[1, 1] y) { x = DequantizeLinear(a, one)"
        "  w = DequantizeLinear(b, one)  y = MatMul(x, w) }",
        {"a": np.full((1, 70000), 255, u8)},
        {"b": np.full((70000, 1), 127, np.int8), "one": f32(1)},
        f32([[2266950000]]),
    ),
    **{
        f"hidden key of {key}": (
            HIDDEN_KEY,
            {
                "q": f32([[2]]),
                "k": f32([[1, key]]),
                "m": np.array([True, False]),
                "v": f32([[5], [7]]),
            },
            {"fill": f32(-np.inf)},
            f32([[5]]),
        )
        for key in (np.nan, np.inf, 3e38)
    },
    "a clip without bounds": (
        "(float[2] x) => (float[6] y) { a = Clip(x)  b = Clip(x, zero)  c = Clip(x, , zero)"
        "  y = Concat<axis = 0>(a, b, c) }",
        {"x": f32([np.inf, -np.inf])},
        {"zero": f32(0)},
        f32([F32_MAX, -F32_MAX, F32_MAX, 0, 0, -F32_MAX]),
    ),
    "a clip of float16 with one bound, from an input": (
        "(float16[2] x, float16 b) => (float16[4] y) { p = Clip(x, b)  q = Clip(x, , b)"
        "  y = Concat<axis = 0>(p, q) }",
        {"x": np.float16([np.inf, -np.inf]), "b": np.float16(1)},
        {},
        np.float16([65504, 1, 1, -65504]),
    ),
    "a product beyond float16 within an einsum": (
        '(float16[2] x, float16 s) => (float16 y) { y = Einsum<equation = "i,i,->">(x, x, s) }',
        {"x": np.float16([256, 256]), "s": np.float16(2**-7)},
        {},
        np.float16(1024),
    ),
    "a sum beyond float16 within an einsum": (
        '(float16[2] x, float16[3] s) => (float16[3] y) { y = Einsum<equation = "i,j->j">(x, s) }',
        {"x": np.float16([2**15, 2**15]), "s": np.float16([2**-7, 0, 0.5])},
        {},
        np.float16([512, 0, 2**15]),
    ),
    "sums beyond float16 within a mean and a sum": (
        "(float16[1] x, float16[2] z) => (float16[4] y) { m = Mean(x, x, z)  s = Sum(x, x, z)"
        "  y = Concat<axis = 0>(m, s) }",
        {"x": np.float16([49152]), "z": np.float16([-49152] * 2)},
        {},
        np.float16([16384, 16384, 49152, 49152]),
    ),
    "a long mean of float16": (
        f"(float16[1] x) => (float16[1] y) {{ y = Mean({', '.join('x' * 41)}) }}",
        {"x": np.float16([60000])},
        {},
        np.float16([60000]),
    ),
    "a term beyond float16 within a gemm": (
        "(float16[2, 1] x, float16[2] c) => (float16[2, 2] y) "
        "{ y = Gemm<beta = 2.0, transB = 1>(x, x, c) }",
        {"x": np.float16([[128], [128]]), "c": np.float16([-(2**15)] * 2)},
        {},
        np.full((2, 2), -49152, np.float16),
    ),
    "a fraction in a gemm of int32": (
        "(int32[1, 1] x, int32[1] c) => (int32[1, 1] y) { y = Gemm<beta = 0.5>(x, x, c) }",
        {"x": i32([[40001]]), "c": i32([2])},
        {},
        i32([[40001**2 + 1]]),
    ),
    "a product beyond float16 within a gemm": (
        "(float16[1, 1] x) => (float16[1, 1] y) { y = Gemm<alpha = 0.25>(x, x) }",
        {"x": np.float16([[256]])},
        {},
        np.float16([[16384]]),
    ),
    "a product of constants beyond float16 within a gemm": (
        "(float16[1] c) => (float16[1, 1] y) { y = Gemm(x, x, c) }",
        {"c": np.float16([-49152])},
        {"x": np.float16([[256]])},
        np.float16([[16384]]),
    ),
    "a negative factor beside a fraction in a gemm of uint32": (
        "(uint32[1, 1] x) => (uint32[1, 1] y) { y = Gemm<alpha = 0.5, beta = -1.0>(x, x, x) }",
        {"x": np.uint32([[6]])},
        {},
        np.uint32([[12]]),
    ),
    "a term beyond int32 beside a fraction in a gemm": (
        "(int32[1, 1] x, int32[1] c) => (int32[1, 1] y) "
        "{ y = Gemm<alpha = 2.0, beta = 0.5>(x, x, c) }",
        {"x": i32([[2**15]]), "c": i32([-(2**30)])},
        {},
        i32([[2**31 - 2**29]]),
    ),
    "a whole factor in a gemm of uint64": (
        "(uint64[1, 1] x) => (uint64[1, 1] y) { y = Gemm<alpha = 2.0>(x, x, x) }",
        {"x": np.uint64([[2**30 + 1]])},
        {},
        np.uint64([[2 * (2**30 + 1) ** 2 + 2**30 + 1]]),
    ),
    "shrinking int64": (
        "(int64[3] x) => (int64[3] y) { y = Shrink<bias = 1.0>(x) }",
        {"x": i64([2**60 + 3, 0, -(2**60) - 3])},
        {},
        i64([2**60 + 2, 0, -(2**60) - 2]),
    ),
    "shrinking int32 by a fraction": (
        "(int32[1] x) => (int32[1] y) { y = Shrink<bias = 0.5>(x) }",
        {"x": i32([2**30 + 3])},
        {},
        i32([2**30 + 2]),
    ),
    "an exponent of uint64": (
        "(int64[2] x, uint64[2] e) => (int64[2] y) { y = Pow(x, e) }",
        {"x": i64([-3, 3]), "e": np.uint64([39, 2**63 + 2])},
        {},
        i64([-(3**39), pow(3, 2**63 + 2, 2**64)]),
    ),
    "a backward slice that ends after its start": (
        "(float[5] x) => (float[0] y) { y = Slice(x, start, end, axis, step) }",
        {"x": f32([0, 1, 2, 3, 4])},
        {"start": i64([3]), "end": i64([2**63 - 1]), "axis": i64([0]), "step": i64([-1])},
        f32([]),
    ),
    "automatic padding is never negative": (
        "(float[1, 1, 8] x) => (float[1, 1, 2] y) "
        '{ y = Conv<auto_pad = "SAME_UPPER", strides = [4]>(x, w) }',
        {"x": np.arange(8, dtype=f32).reshape(1, 1, -1)},
        {"w": f32([[[1]]])},
        f32([[[0, 4]]]),
    ),
    "interpolated bytes are rounded": (
        '(uint8[1, 1, 2] x) => (uint8[1, 1, 4] y) { y = Resize<mode = "linear">(x, , s) }',
        {"x": u8([[[0, 7]]])},
        {"s": f32([1, 1, 2])},
        u8([[[0, 2, 5, 7]]]),
    ),
    "nearest positions by a third": (
        '(float[1, 1, 30] x) => (float[1, 1, 10] y) { y = Resize<nearest_mode = "floor",'
        ' coordinate_transformation_mode = "asymmetric">(x, , s) }',
        {"x": np.arange(30, dtype=f32).reshape(1, 1, -1)},
        {"s": f32([1, 1, 1 / 3])},
        np.arange(0, 30, 3, dtype=f32).reshape(1, 1, -1),
    ),
    "nearest positions": (
        "(float[1, 1, 6002] x) => (float[1, 1, 3001] y) "
        '{ y = Resize<nearest_mode = "round_prefer_ceil">(x, , s) }',
        {"x": np.arange(6002, dtype=f32).reshape(1, 1, -1)},
        {"s": f32([1, 1, 0.5])},
        np.arange(1, 6002, 2, dtype=f32).reshape(1, 1, -1),
    ),
}


@pytest.mark.parametrize("is_folded", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_gives_exactly(name, is_folded):
    text, inputs, constants, expected = CASES[name]
    if is_folded:
        text, inputs, constants = "()" + text[text.index(" =>") :], {}, constants | inputs
    model = kr.onnx.load(model_of(text, **constants))
    np.testing.assert_array_equal(model(inputs)["y"], expected, strict=True)
    assert not model.plan(inputs).uses_reference


@pytest.mark.parametrize("size", [300, 1e-4])
def test_float16_is_standardized_in_f32(size):
    text = "(float16[1, 1, 2, 2] x) => (float16[1, 1, 2, 2] y) { y = MeanVarianceNormalization(x) }"
    signs = np.float16([[[[-1, 1], [-1, 1]]]])
    assert np.array_equal(kr.onnx.load(model_of(text))({"x": signs * size})["y"], signs)
