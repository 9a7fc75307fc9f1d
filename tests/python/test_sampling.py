"""What interpolation, grid sampling and RoI align make of values that are not ordinary."""

import keirin as kr
import numpy as np
import pytest
from graphs import outputs_of
from keirin import Coordinates, GridPadding, PoolMode, ResampleMode

RANDOM = np.random.default_rng(0)
EXTREMES = np.float32([np.nan, np.inf, -np.inf, 3e38, -3e38, 1e19, -5e9, 2e7, 0, 0.3, -1, 1, 7])


def assert_matches_the_reference(function, *arrays):
    found = outputs_of(function, *arrays, filter=kr.Filter(exclude=[kr.Note.reference]))
    expected = outputs_of(function, *arrays, filter=kr.Filter(keep=["reference"]))
    for ours, theirs in zip(found, expected):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("channels", [1, 20])
def test_a_nan_skips_the_zeros_of_the_cubic_kernel(channels):
    fine, coarse = np.ones((1, channels, 2, 33), np.float32), np.ones((1, channels, 2, 11), "f")
    fine[..., 16] = coarse[..., 5] = np.nan

    def resampled(_, fine, coarse):
        return [
            kr.interpolate(fine, [2, 11], mode=ResampleMode.cubic, antialias=True),
            kr.resample_gradient(fine, [2, 11], ResampleMode.cubic),
            kr.resample(coarse, [2, 33], ResampleMode.cubic),
        ]

    reached = [[5], [5], [11, 12, 14, 15, 16, 17, 18, 20, 21]]
    for y, columns in zip(outputs_of(resampled, fine, coarse), reached):
        assert (np.isnan(y) == np.isin(np.arange(y.shape[-1]), columns)).all()


def test_an_identity_grid_copies_nan_and_infinity():
    x = RANDOM.choice(EXTREMES, (1, 5, 9, 9))
    grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, 9)] * 2), -1)[None]
    for mode in ResampleMode:
        (y,) = outputs_of(
            lambda _, x, grid, mode=mode: [kr.grid_sample(x, grid, mode=mode, align_corners=True)],
            x,
            grid,
        )
        np.testing.assert_array_equal(y, x, strict=True)


@pytest.mark.parametrize("padding", GridPadding)
@pytest.mark.parametrize("mode", ResampleMode)
def test_extreme_points_are_defined(mode, padding):
    def sampled(graph, x, grid, dy):
        y = kr.grid_sample(x, grid, mode=mode, padding=padding)
        return [y, *graph.gradients([kr.Seed(y, dy)], [x, grid])]

    x, dy = RANDOM.standard_normal((2, 1, 3, 13, 13), np.float32)
    assert_matches_the_reference(
        sampled, x, np.stack(np.meshgrid(EXTREMES, EXTREMES), -1)[None], dy
    )


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("samples", [0, 2])
def test_extreme_boxes_are_defined(samples, aligned):
    def pooled(graph, x, boxes, indices, dy):
        options = {"size": [2, 3], "samples": samples, "aligned": aligned}
        y = kr.roi_align(x, boxes, indices, **options)
        largest = kr.roi_align(x, boxes, indices, mode=PoolMode.max, **options)
        return [y, largest, *graph.gradients([kr.Seed(y, dy)], [x])]

    x = RANDOM.standard_normal((1, 2, 6, 9), np.float32)
    dy = RANDOM.standard_normal((500, 2, 2, 3), np.float32)
    boxes = RANDOM.choice(EXTREMES, (500, 4))
    assert_matches_the_reference(pooled, x, boxes, np.zeros(500, np.int64), dy)


def test_a_region_with_arbitrary_ends_is_placed_accurately():
    start, end, inputs, outputs = np.pi / 10, np.e / 3, 100_003, 70_001
    x = np.float32(np.arange(inputs) % 7)

    def cropped(_, x):
        options = {"coordinates": Coordinates.align_corners, "region": [start, end]}
        return [kr.interpolate(x, [outputs], **options)]

    expected = np.interp(np.linspace(start, end, outputs) * (inputs - 1), np.arange(inputs), x)
    np.testing.assert_allclose(outputs_of(cropped, x[None, None])[0][0, 0], expected, atol=1e-5)


def test_without_boxes_the_gradient_is_zero():
    def pooled(graph, x, boxes, indices):
        y = kr.roi_align(x, boxes, indices, size=[2, 2])
        return [y, *graph.gradients([kr.Seed(y, y)], [x])]

    x = np.ones((2, 3, 4, 5), np.float32)
    y, dx = outputs_of(pooled, x, np.zeros((0, 4), np.float32), np.zeros(0, np.int32))
    assert y.shape == (0, 3, 2, 2)
    np.testing.assert_array_equal(dx, 0 * x)


def test_antialiasing_keeps_the_corners_aligned():
    def resampled(_, ramp):
        return [
            kr.interpolate(ramp, [9], antialias=True, coordinates=Coordinates.align_corners),
            kr.interpolate(ramp, [9], antialias=True, exclude_outside=True, scales=[8 / 4]),
        ]

    aligned, as_in_pytorch = outputs_of(resampled, np.float32([[[0, 1, 2, 3, 4]]]))
    assert aligned.ravel().tolist() == [0, 0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4]
    assert as_in_pytorch.ravel().tolist() == [0, 0.25, 0.75, 1.25, 1.75, 2.25, 2.75, 3.25, 3.75]
