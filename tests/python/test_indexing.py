"""The gathers, scatter and update_slice against NumPy, at sizes that threads and vectors take."""

import keirin as kr
import numpy as np
import pytest
from graphs import run_fast

RANDOM = np.random.default_rng(0)
UFUNCS = {"sum": np.add, "product": np.multiply, "min": np.minimum, "max": np.maximum}
MODES = ["replace", *UFUNCS, "mean"]


def values(dtype, *dims):
    """Integers fill their type, and a few floats are NaN."""
    if np.issubdtype(dtype, np.integer):
        return RANDOM.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, dims, dtype)
    return np.where(RANDOM.random(dims) < 0.01, np.nan, RANDOM.uniform(-2, 2, dims)).astype(dtype)


def positions(length, *dims):
    return RANDOM.integers(-length, length, dims)


def scattered(x, places, updates, mode):
    """NumPy too applies the updates in their order, so even sums have the same bits."""
    y = x.astype(np.float32 if x.dtype == np.float16 else x.dtype)
    if mode == "replace":
        y[places] = updates
        return y.astype(x.dtype)
    with np.errstate(all="ignore"):
        UFUNCS.get(mode, np.add).at(y, places, updates.astype(y.dtype))
        if mode == "mean":
            terms = np.ones(x.shape, np.int64)
            np.add.at(terms, places, 1)
            y = y // terms if np.issubdtype(x.dtype, np.integer) else y / terms.astype(y.dtype)
        return y.astype(x.dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int64, np.uint8])
@pytest.mark.parametrize(("axis", "dims"), [(2, (3, 20, 2101)), (1, (2, 70, 301)), (0, (0, 5, 5))])
def test_gather_elements_is_numpys(runtime, dtype, axis, dims):
    x = values(dtype, 3, 20, 310)
    indices = positions(x.shape[axis], *dims)
    cropped = x[tuple(slice(None if each == axis else dims[each]) for each in range(3))]
    found = run_fast(runtime, lambda *tensors: kr.gather_elements(*tensors, axis), x, indices)
    np.testing.assert_array_equal(found, np.take_along_axis(cropped, indices, axis), strict=True)


@pytest.mark.parametrize("rest", [(), (3,), (2, 70)])
def test_gather_coordinates_is_numpys(runtime, rest):
    x = values(np.float32, 2, 9, 30, *rest)
    rows, columns = positions(9, 2, 50, 41), positions(30, 2, 50, 41)
    indices = np.stack([rows, columns], -1).astype(np.int32)
    found = run_fast(
        runtime, lambda *tensors: kr.gather_coordinates(*tensors, batch_axes=1), x, indices
    )
    np.testing.assert_array_equal(found, x[np.arange(2)[:, None, None], rows, columns], strict=True)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.float64, np.int64, np.int32, np.int8])
@pytest.mark.parametrize(("count", "width"), [(400, 70), (30, 2100), (3000, 3), (0, 70)])
def test_scatter_of_rows_is_numpys(runtime, mode, dtype, count, width):
    x, indices = values(dtype, 2, 50, width), positions(50, count)
    updates = values(dtype, 2, count, width)
    options = {"axis": 1, "mode": kr.ScatterMode[mode]}
    found = run_fast(runtime, lambda *tensors: kr.scatter(*tensors, **options), x, indices, updates)
    expected = scattered(x, (slice(None), indices), updates, mode)
    np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int64, np.uint8])
@pytest.mark.parametrize(("axis", "dims"), [(0, (30, 1100)), (1, (19, 1300)), (1, (20, 2))])
def test_scatter_of_elements_is_numpys(runtime, mode, dtype, axis, dims):
    x, updates = values(dtype, 20, 1200), values(dtype, *dims)
    places = list(np.indices(dims))
    places[axis] = indices = positions(x.shape[axis], *dims)
    options = (kr.Indexing.elements, axis, kr.ScatterMode[mode])
    found = run_fast(runtime, lambda *tensors: kr.scatter(*tensors, *options), x, indices, updates)
    np.testing.assert_array_equal(found, scattered(x, tuple(places), updates, mode), strict=True)


@pytest.mark.parametrize(("batch", "length"), [(2, 60), (24, 30), (3, 0)])
def test_update_slice_starts_where_each_entry_says(runtime, batch, length):
    x, updates = values(np.float16, batch, 8, 70, 64), values(np.float16, batch, 8, length, 64)
    starts = RANDOM.integers(0, 71 - length, batch)
    expected = x.copy()
    for entry, start in enumerate(starts):
        expected[entry, :, start : start + length] = updates[entry]
    found = run_fast(
        runtime, lambda *tensors: kr.update_slice(*tensors, axis=-2), x, updates, starts
    )
    np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("last", [0, -1])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.int64])
def test_picks_along_rows_notice_a_single_negative_index(dtype, last):
    x, indices = values(dtype, 40, 50), RANDOM.integers(0, 50, (40, 2101))
    indices[-1, -1] = last
    y = run_fast(kr.Runtime(threads=2), lambda *t: kr.gather_elements(*t, 1), x, indices)
    np.testing.assert_array_equal(y, np.take_along_axis(x, indices, 1))
