"""Resize, GridSample and RoiAlign against ONNX Runtime and ONNX's reference."""

import keirin as kr
import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from small_models import assert_agrees, model_of, normal, saved

TRANSFORMATIONS = ["half_pixel", "half_pixel_symmetric", "asymmetric", "align_corners"]


def one_node(node, opset=20, name="float", **inputs):
    ports = ", ".join(
        f"{'int64' if port == 'indices' else name}{list(array.shape)} {port}"
        for port, array in inputs.items()
    )
    dims = ", ".join("?" * inputs["x"].ndim)
    return model_of(f"({ports}) => ({name}[{dims}] y) {{ {node} }}", opset)


def resizing(attributes, x, scales, name="float"):
    node = (
        f"s = Constant<value_floats = {[*map(float, scales)]}>() y = Resize<{attributes}>(x, , s)"
    )
    return one_node(node, name=name, x=x)


@pytest.mark.parametrize("transformation", TRANSFORMATIONS)
@pytest.mark.parametrize("channels", [3, 37])
@pytest.mark.parametrize(
    "attributes",
    [
        'mode = "nearest", nearest_mode = "floor"',
        'mode = "linear"',
        'mode = "linear", antialias = 1, exclude_outside = 1',
        'mode = "cubic"',
        'mode = "cubic", cubic_coeff_a = -0.5, antialias = 1, exclude_outside = 1',
    ],
)
def test_resize_agrees(tmp_path, attributes, channels, transformation):
    x = normal(2, channels, 23, 45)
    attributes += f', coordinate_transformation_mode = "{transformation}"'
    assert_agrees(saved(resizing(attributes, x, [1, 1, 2.5, 0.25]), tmp_path), [{"x": x}])


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(
    "scales", [[2.5], [1.1], [0.75, 2], [1, 2, 1.5, 1], [1, 1, 2, 1], [1.5, 2, 0.5, 1, 1.25, 2]]
)
def test_resize_takes_any_axes(mode, scales):
    x = normal(*[4, 2, 4, 3, 4, 1][: len(scales)])
    model = resizing(f'mode = "{mode}"', x, scales)
    expected = ReferenceEvaluator(model).run(None, {"x": x})[0]
    np.testing.assert_allclose(kr.onnx.load(model)({"x": x})["y"], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("bool", [True, False, True]),
        ("uint8", [255, 0, 7]),
        ("int32", [2**31 - 1, -(2**31), 2**24 + 1]),
        ("int64", [2**63 - 1, -(2**63), 2**53 + 1]),
        ("double", [0.1, np.nan, 1e300]),
    ],
)
def test_nearest_keeps_every_value(name, values):
    x = np.resize(np.array(values, name), (1, 2, 4, 5))
    model = kr.onnx.load(resizing('mode = "nearest"', x, [1, 1, 2, 3], name))
    np.testing.assert_array_equal(model({"x": x})["y"], x.repeat(2, 2).repeat(3, 3), strict=True)
    assert not model.plan({"x": x}).uses_reference


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(
    ("mode", "image", "points"),
    [
        ("nearest", (2, 3, 20, 31), (40, 33)),
        ("linear", (2, 83, 20, 31), (40, 33)),
        ("linear", (1, 19, 50, 60), (3, 5)),
        ("cubic", (1, 20, 20, 31), (40, 33)),
        ("linear", (2, 5, 4, 6, 7), (9, 8, 7)),
    ],
)
def test_grid_sample_agrees(tmp_path, mode, image, points, padding, align_corners):
    inputs = {"x": normal(*image), "grid": normal(image[0], *points, len(points))}
    attributes = f'mode = "{mode}", padding_mode = "{padding}", align_corners = {align_corners}'
    model = one_node(f"y = GridSample<{attributes}>(x, grid)", **inputs)
    assert_agrees(saved(model, tmp_path), [inputs])


@pytest.mark.parametrize("opset", [13, 16])
@pytest.mark.parametrize("samples", [0, 1, 3])
@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("count", [1, 40])
def test_roi_align_agrees(tmp_path, count, mode, samples, opset):
    corners = 50 + 30 * normal(count, 2)
    inputs = {
        "x": normal(2, 83, 50, 60),
        "boxes": np.hstack([corners - 40 * abs(normal(count, 2, seed=1)), corners]),
        "indices": np.arange(count) % 2,
    }
    node = f"""y = RoiAlign<mode = "{mode}", sampling_ratio = {samples}, spatial_scale = 0.5,
                            output_height = 7, output_width = 11>(x, boxes, indices)"""
    assert_agrees(saved(one_node(node, opset, **inputs), tmp_path), [inputs])
