import keirin as kr
import numpy as np
import pytest

RANDOM = np.random.default_rng(0).standard_normal(70_001).astype(np.float32)


def by_numpy(x):
    def saturated(whole):
        return np.clip(np.nan_to_num(whole, nan=0), 0, 255).astype(np.uint8)

    low, high = x.min(initial=0), x.max(initial=0)
    scale = (high - low) / np.float32(255) if high != low else np.float32(1)
    zero_point = saturated(np.rint(-low / scale))
    return saturated(np.rint(x / scale) + zero_point), scale, zero_point


@pytest.mark.parametrize(
    "x",
    [
        RANDOM,
        np.abs(RANDOM[:37]) + 1,
        -np.abs(RANDOM[:5]),
        np.arange(-3, 252.5, 0.5),  # A scale of 1, and so ties.
        [0.0, -0.0],
        [],
        [1e-45, 0],
        [3e38, -3e38, 1],
        [np.inf, -1, 2],
        np.append(RANDOM, np.nan),
        np.append(np.nan, RANDOM),
    ],
)
def test_the_bytes_the_scale_and_the_zero_point_are_numpys(x):
    x = np.float32(x)
    graph = kr.Graph()
    found = kr.quantize_dynamically(graph.input("x", kr.f32, x.shape))
    names = ["values", "scale", "zero_point"]
    for name in names:
        graph.output(name, getattr(found, name))
    plans = [kr.Runtime(kr.cpu(each), threads=2).plan(graph) for each in kr.cpu_instruction_sets()]
    assert [step.tag for step in plans[0].steps] == ["cpu.dynamic_quantize"]
    plans.append(kr.Runtime().plan(graph, filter=kr.Filter(keep=["reference"])))
    with np.errstate(all="ignore"):
        expected = by_numpy(x)
    for plan in plans:
        results = plan({"x": x})
        for name, wanted in zip(names, expected):
            np.testing.assert_array_equal(results[name], wanted, name, strict=True)
