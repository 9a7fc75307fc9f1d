"""Running sums, ranges, masks, padding and Fourier transforms, judged by NumPy."""

import keirin as kr
import numpy as np
import pytest
from graphs import run_fast
from numpy.testing import assert_allclose, assert_array_equal


def normal(*dims):
    return np.random.default_rng(dims).standard_normal(dims).astype(np.float32)


def scanned(ufunc, x, axis, exclusive, reverse):
    x = np.moveaxis(x, axis, 0)[:: -1 if reverse else 1]
    if exclusive:
        x = np.concatenate([np.full_like(x[:1], ufunc.identity), x[:-1]])
    return np.moveaxis(ufunc.accumulate(x)[:: -1 if reverse else 1], 0, axis)


@pytest.mark.parametrize(("exclusive", "reverse"), [(False, False), (True, True)])
@pytest.mark.parametrize(
    ("dims", "axis"),
    [
        ((50_001,), 0),
        ((1, 10_001, 9), 1),
        ((70, 1500), 1),
        ((33, 2500), 0),
        ((700, 5, 3), 1),
        ((5, 300, 17), 1),
        ((9000, 3), 1),
        ((4, 0, 2), 1),
    ],
)
def test_scans_have_the_bits_of_a_plain_loop(runtime, dims, axis, exclusive, reverse):
    noise = normal(*dims)
    noise.flat[noise.size // 2 :: 4001] = np.nan
    odd = np.random.default_rng(0).integers(-(2**62), 2**62, dims) | 1
    for x in (1 + noise / 100, noise.astype(np.float64) / 100 - 1, odd, odd.astype(np.int8)):
        for mode, ufunc in ((kr.ReduceMode.sum, np.add), (kr.ReduceMode.product, np.multiply)):
            y = run_fast(runtime, lambda t, m=mode: kr.scan(t, m, axis, exclusive, reverse), x)
            assert_array_equal(y, scanned(ufunc, x, axis, exclusive, reverse), strict=True)


def test_a_scan_of_narrow_types_totals_in_wide_ones(runtime):
    counts = np.arange(1, 5001)
    assert_array_equal(run_fast(runtime, kr.scan, np.ones(5000, bool)), counts, strict=True)
    assert_array_equal(run_fast(runtime, kr.scan, np.ones(5000, np.float16)), np.float16(counts))


@pytest.mark.parametrize("count", [0, 1, 100_001])
@pytest.mark.parametrize(
    ("start", "step"),
    [
        np.int64([2**62 + 1, -(2**40) - 1]),
        np.int32([2**31 - 5, 7]),
        np.float32([0.3, 0.1]),
        np.float64([0.3, -0.1]),
    ],
)
def test_a_range_accumulates_no_error(runtime, start, step, count):
    y = run_fast(runtime, lambda *t: kr.arange(*t, count), np.array(start), np.array(step))
    expected = start.item() + np.arange(count) * step.item()
    assert_array_equal(y, expected.astype(start.dtype), strict=True)


def test_a_mask_is_exact_beyond_the_precision_of_f32(runtime):
    edge = np.array(2**24)
    y = run_fast(runtime, lambda k: kr.triangular_mask(k, 1, 2**24 + 2), edge)
    assert y[0, -3:].tolist() == [True, True, False]


def test_a_mask_fuses_into_its_reader_and_no_plan_holds_it(runtime):
    graph = kr.Graph()
    x = graph.input("x", kr.f32, (4000, 4000))
    mask = kr.triangular_mask(graph.constant("", kr.Constant(np.array(0))), 4000, 4000)
    graph.output("y", kr.select(mask, x, -x))
    plan = runtime.plan(graph)
    assert runtime.cache_statistics().packed_bytes + plan.workspace_bytes < 40_000


@pytest.mark.parametrize("is_spelt_out", [False, True])
def test_attention_takes_a_triangular_mask(runtime, is_spelt_out):
    graph = kr.Graph()
    x = graph.input("x", kr.f32, (1, 2, 4000, 4))
    mask = kr.triangular_mask(graph.constant("", kr.Constant(np.array(0))), 4000, 4000)
    if is_spelt_out:
        hidden = graph.constant("", kr.Constant(np.array(-np.inf, np.float32)))
        y = kr.softmax(kr.select(mask, x @ kr.transpose(x, (0, 1, 3, 2)), hidden)) @ x
    else:
        y = kr.attention(x, x, x, scale=1, mask=mask).y
    graph.output("y", y)
    plan = runtime.plan(graph)
    assert "cpu.attention" in str(plan)
    assert runtime.cache_statistics().packed_bytes < 1000
    values = normal(*x.dims)
    found = plan({x: values})["y"]
    for query in (0, 1, 2345, 3999):
        seen = values[0, 1, : query + 1].astype(np.float64)
        weights = np.exp(seen @ seen[-1])
        assert_allclose(found[0, 1, query], weights @ seen / weights.sum(), atol=1e-5)


@pytest.mark.parametrize("layout", [kr.row_major, kr.channels_last])
@pytest.mark.parametrize("mode", ["edge", "reflect", "wrap"])
@pytest.mark.parametrize(
    ("dims", "before", "after"),
    [
        ((2, 3, 40, 1000), (0, 0, 3, 2), (0, 0, 1, 4)),
        ((1, 2, 3, 4), (2, 5, 0, 3000), (1, 0, 9, 7)),
        ((0, 2, 3, 4), (0, 1, 1, 1), (0, 1, 1, 1)),
    ],
)
def test_padding_is_numpys(runtime, dims, before, after, mode, layout):
    def pad(t):
        return kr.pad(t, before, after, kr.PadMode[mode])

    for x in (normal(*dims), normal(*dims).view(np.int32) * np.int64(2**31 + 1), normal(*dims) > 0):
        if layout is kr.channels_last:
            x = np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1)
        expected = np.pad(x, list(zip(before, after)), mode)
        assert_array_equal(run_fast(runtime, pad, x, layout=layout), expected, strict=True)
        y = run_fast(runtime, lambda t: kr.convert(pad(t), kr.f32) * 2, x, layout=layout)
        assert_array_equal(y, np.float32(expected) * 2)


def test_a_plan_holds_nothing_for_a_long_margin(runtime):
    graph = kr.Graph()
    graph.output("y", kr.pad(graph.input("x", kr.f32, (5,)), [2**30], mode=kr.PadMode.reflect))
    plan = runtime.plan(graph)
    assert runtime.cache_statistics().packed_bytes + plan.workspace_bytes < 1000


needs_kiss_fft = pytest.mark.skipif(
    all(engine.name != "cpu.real_fft" for engine in kr.Runtime(store="").engines),
    reason="the library was built without KISS FFT",
)


@needs_kiss_fft
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-7), (np.float64, 1e-13)])
@pytest.mark.parametrize(
    "dims", [*((3, n) for n in range(1, 20)), (2, 150, 400), (0, 8), (5, 1001), (2, 100_003)]
)
def test_fourier_transforms_are_numpys(runtime, dims, dtype, tolerance):
    length = dims[-1]
    x = normal(*dims).astype(dtype)
    spectrum = normal(*dims[:-1], length // 2 + 1, 2).astype(dtype)
    bins = np.fft.rfft(np.float64(x))
    signal = np.fft.irfft(np.float64(spectrum).view(complex)[..., 0], length)
    for y, expected in (
        (run_fast(runtime, kr.rfft, x), np.stack([bins.real, bins.imag], -1)),
        (run_fast(runtime, lambda t: kr.irfft(t, length), spectrum), signal),
    ):
        assert y.dtype == dtype
        assert_allclose(y, expected, rtol=0, atol=tolerance * np.abs(expected).max(initial=0))


@needs_kiss_fft
@pytest.mark.parametrize("length", [8, 7])
def test_a_nan_stays_in_its_own_row_of_a_transform(runtime, length):
    x = normal(3, length)
    x[1, 2] = np.nan
    y = run_fast(runtime, kr.rfft, x)
    assert np.isnan(y[1, :, 0]).all()
    assert np.isfinite(y[::2]).all()
