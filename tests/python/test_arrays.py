"""How arrays reach a plan and a constant, and what is said of those that do not fit."""

import ctypes
import gc
import re
import weakref

import keirin as kr
import ml_dtypes
import numpy as np
import pytest

TYPES = {
    kr.f32: np.float32,
    kr.f64: np.float64,
    kr.f16: np.float16,
    kr.bf16: ml_dtypes.bfloat16,
    kr.f8_e5m2: ml_dtypes.float8_e5m2,
    kr.f8_e4m3: ml_dtypes.float8_e4m3fn,
    kr.s64: np.int64,
    kr.s32: np.int32,
    kr.s8: np.int8,
    kr.u8: np.uint8,
}


def conversion(dims, source=kr.f32, target=kr.f32, layout=kr.row_major):
    graph = kr.Graph()
    graph.output("y", kr.convert(graph.input("x", source, dims, layout), target), layout)
    return kr.Runtime().plan(graph)


def plan_of_constant(data):
    graph = kr.Graph()
    graph.output("y", kr.convert(graph.constant("c", data), kr.f32), kr.row_major)
    return kr.Runtime().plan(graph)


def refused(message):
    return pytest.raises(kr.Error, match=re.escape(message))


class OnGpu:
    """Host memory whose DLPack capsule says that it is on CUDA device 3."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self):
        capsule = self.array.__dlpack__()
        pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        (ctypes.c_int32 * 2).from_address(tensor + ctypes.sizeof(ctypes.c_void_p))[:] = [2, 3]
        return capsule


class Copying:
    """Exports a copy unless it is told not to, which it obeys or refuses."""

    def __init__(self, array, *, can_share):
        self.array, self.can_share = array, can_share

    def __dlpack__(self, *, max_version=None, copy=None):
        if copy is False and not self.can_share:
            raise BufferError("it must be copied")
        return self.array.copy().__dlpack__() if copy is None else self.array.__dlpack__()


class Flagging:
    """Exports a copy whatever it is told, and says so in the capsule."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, *, max_version=None, copy=None):
        return self.array.__dlpack__(max_version=max_version, copy=True)


class FlaggingOnly(Flagging):
    """The same, from before `copy` was an argument."""

    def __dlpack__(self, *, max_version=None):
        return super().__dlpack__(max_version=max_version)


class Old(Flagging):
    """Shares its memory, and knows no argument."""

    def __dlpack__(self):
        return self.array.__dlpack__()


@pytest.mark.parametrize("producer", [lambda array: Copying(array, can_share=True), Old])
def test_an_output_reaches_the_producers_own_memory(producer):
    y = np.zeros(2, np.float32)
    conversion((2,)).run({"x": np.float32([1, 2]), "y": producer(y)})
    assert y.tolist() == [1, 2]


@pytest.mark.parametrize(
    "producer", [lambda array: Copying(array, can_share=False), Flagging, FlaggingOnly]
)
def test_only_an_input_may_be_a_copy(producer):
    plan, x = conversion((2,)), np.float32([1, 2])
    assert plan({"x": producer(x)})["y"].tolist() == [1, 2]
    with refused('output "y" needs an array that can be written in place'):
        plan.run({"x": x, "y": producer(np.zeros_like(x))})


@pytest.mark.parametrize("kind", TYPES)
def test_every_type_passes_in_and_out(kind):
    values = [0, 1, 3, 12]
    typed = np.array(values, TYPES[kind])
    assert conversion((4,), source=kind)({"x": typed})["y"].tolist() == values
    assert plan_of_constant(typed)({})["y"].tolist() == values

    writer = conversion((4,), target=kind)
    given = np.zeros_like(typed)
    writer.run({"x": np.float32(values), "y": given})
    np.testing.assert_array_equal(given, typed, strict=True)
    np.testing.assert_array_equal(writer({"x": np.float32(values)})["y"], typed, strict=True)


def test_bool_arrays_are_booleans_and_may_be_read_but_not_written_as_bytes():
    flags = np.array([True, False])
    assert conversion((2,), kr.u8)({"x": flags})["y"].tolist() == [1, 0]
    result = conversion((2,), target=kr.boolean)({"x": np.float32([0.5, 0])})["y"]
    np.testing.assert_array_equal(result, flags, strict=True)
    with refused("needs u8 [2], got boolean [2]"):
        conversion((2,), target=kr.u8).run({"x": np.float32([7, 0]), "y": flags})
    with refused("needs boolean [2], got u8 [2]"):
        conversion((2,), kr.boolean)({"x": np.uint8([7, 0])})


def test_four_bit_elements_pass_as_packed_bytes():
    packed = np.uint8([0xF1, 0x07])
    assert conversion((3,), kr.s4)({"x": packed})["y"].tolist() == [1, -1, 7]
    assert conversion((2,), target=kr.u4)({"x": np.float32([1, 15])})["y"].tolist() == [0xF1]
    constant = kr.Constant.packed(packed, kr.u4, (2, 2))
    assert plan_of_constant(constant)({})["y"].tolist() == [[1, 15], [7, 0]]
    with refused("being packed u4 [2, 4], needs u8 [4], got u8 [2]"):
        kr.Constant.packed(packed, kr.u4, (2, 4))


def test_an_output_is_written_in_place_and_its_gaps_are_left_alone():
    whole = np.zeros((2, 4), np.float32)
    source = np.arange(8, dtype=np.float32).reshape(2, 4)
    conversion((2, 2), layout=kr.strided((4, 2))).run({"x": source[:, 1::2], "y": whole[:, ::2]})
    assert whole.tolist() == [[1, 0, 3, 0], [5, 0, 7, 0]]


def test_a_run_uses_the_workspace_that_it_is_given(runtime):
    graph = kr.Graph()
    graph.output("y", kr.softmax(kr.softmax(graph.input("x", kr.f32, (2, 4)))))
    plan = runtime.plan(graph)
    arrays = {"x": np.ones((2, 4), np.float32), "y": np.zeros((2, 4), np.float32)}
    workspace = np.zeros(plan.workspace_bytes, np.uint8)
    plan.run(arrays, workspace=workspace)
    np.testing.assert_allclose(arrays["y"], 0.25)
    assert workspace.any()
    for wrong in (workspace[1:], workspace[::2], workspace.astype(np.float32)):
        with pytest.raises(kr.Error, match="the workspace"):
            plan.run(arrays, workspace=wrong)


def test_a_new_output_has_its_layout_and_alignment(runtime):
    graph = kr.Graph()
    x = graph.input("x", kr.f32, (1, 2, 3, 4))
    graph.output("y", x, kr.channels_last, alignment=4096)
    image = np.arange(24, dtype=np.float32).reshape(x.dims)
    y = runtime.plan(graph)({x: image})["y"]
    np.testing.assert_array_equal(y, image)
    assert y.transpose(0, 2, 3, 1).flags.c_contiguous
    assert y.ctypes.data % 4096 == 0


def test_strides_that_address_nothing_do_not_matter():
    column = np.float32([[1, 2, 3]]).T[:, ::-1]
    assert conversion((3, 1))({"x": column})["y"].tolist() == [[1], [2], [3]]
    assert conversion((0, 3))({"x": np.zeros((3, 0), np.float32).T})["y"].shape == (0, 3)
    assert conversion(())({"x": np.array(5, np.float32)})["y"] == 5


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((3, 2), np.float32), "needs f32 [2, 3], got f32 [3, 2]"),
        (np.zeros((2, 3)), "needs f32 [2, 3], got f64 [2, 3]"),
        (np.zeros((3, 2), np.float32).T, "needs strides [3, 1] (in elements), got [1, 2]"),
        (np.zeros((2, 3), np.float32)[::-1], "needs strides [3, 1] (in elements), got [-3, 1]"),
        (np.zeros((1,) * 9, np.float32), "needs at most 8 axes, got 9"),
        (OnGpu(np.zeros((2, 3), np.float32)), "needs an array on cpu, got one on cuda:3"),
    ],
)
def test_an_array_that_does_not_fit_is_named(array, message):
    with refused(f'run: input "x" {message}'):
        conversion((2, 3))({"x": array})


@pytest.mark.parametrize(
    ("value", "found"),
    [
        ([1.0], "list"),
        (None, "NoneType"),
        (np.ones(1, "c8"), "complex64"),
        (np.ones(1, ">f4"), ">f4"),
    ],
)
def test_what_is_no_array_of_ours_is_named(value, found):
    with pytest.raises(kr.Error, match=f'input "x" needs an array .* got .*{found}'):
        conversion((1,))({"x": value})


def test_a_misaligned_array_is_refused():
    array = np.zeros(9, np.uint8)[1:].view(np.float32)
    with pytest.raises(kr.Error, match=r'input "x" .* not aligned'):
        conversion((2,))({"x": array})
    with refused("not aligned"):
        kr.Constant(array, copy=False)


@pytest.mark.parametrize("kind", [kr.f32, kr.bf16])
def test_only_an_input_may_be_read_only(kind):
    frozen = np.ones(2, TYPES[kind])
    frozen.flags.writeable = False
    plan = conversion((2,), kind, kind)
    assert plan({"x": frozen})["y"].tolist() == [1, 1]
    with refused('output "y" needs a writable array, got a read-only one'):
        plan.run({"x": frozen.copy(), "y": frozen})


def test_each_port_is_bound_once_by_tensor_or_name(runtime):
    graph = kr.Graph()
    x, twin = (graph.input("x", kr.f32, (1,)) for _ in range(2))
    y = graph.output("y", x - twin)
    plan = runtime.plan(graph)
    arrays = {x: np.float32([5]), twin: np.float32([3])}
    assert plan(arrays)["y"] == 2
    with pytest.raises(kr.Error, match=r'output "y" .* is not bound'):
        plan.run(arrays)
    with pytest.raises(kr.Error, match=r'output "y" .* is bound twice'):
        plan.run({**arrays, y: np.float32([0]), "y": np.float32([0])})
    with refused('several tensors named "x"'):
        plan({"x": np.float32([5])})
    with refused("no input or output 'z', only ['x', 'x', 'y']"):
        plan({"z": np.float32([5])})
    with refused("no input or output <Tensor 'stranger'"):
        plan({kr.Graph().input("stranger", kr.f32, (1,)): np.float32([5])})


@pytest.mark.parametrize("copy", [True, False])
@pytest.mark.parametrize(
    "view",
    [np.transpose, lambda a: a[:, ::2], lambda a: np.broadcast_to(a[0], (5, 4)), lambda a: a[:0]],
)
def test_a_constant_may_have_any_strides(view, copy):
    array = view(np.arange(12, dtype=np.float32).reshape(3, 4))
    np.testing.assert_array_equal(plan_of_constant(kr.Constant(array, copy))({})["y"], array)


def test_negative_strides_can_be_copied_but_not_borrowed():
    backwards = np.float32([[1, 2], [3, 4]])[::-1, ::-1]
    assert plan_of_constant(backwards)({})["y"].tolist() == [[4, 3], [2, 1]]
    with refused("cannot borrow negative strides"):
        kr.Constant(backwards, copy=False)


def test_a_copied_constant_ignores_later_changes():
    array = np.float32([1, 2])
    constant = kr.Constant(array)
    array[:] = 0
    assert plan_of_constant(constant)({})["y"].tolist() == [1, 2]


def test_a_borrowed_array_lives_as_long_as_the_plan_that_reads_it():
    array = np.float32([1, 2])
    alive = weakref.ref(array)
    graph = kr.Graph()
    graph.output(
        "y", graph.input("x", kr.f32, (2,)) + graph.constant("c", kr.Constant(array, False))
    )
    plan = kr.Runtime().plan(graph)
    del array, graph
    gc.collect()
    assert alive() is not None
    assert plan({"x": np.float32([10, 20])})["y"].tolist() == [11, 22]
    del plan
    assert alive() is None


def test_pytorch_tensors_pass_in_place():
    torch = pytest.importorskip("torch")
    x = torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last).requires_grad_()
    y = torch.empty_like(x, dtype=torch.bfloat16)
    conversion(x.shape, target=kr.bf16, layout=kr.channels_last).run({"x": x, "y": y})
    assert torch.equal(y, x.to(torch.bfloat16))
    weights = torch.nn.Parameter(torch.tensor([1.5, -2], dtype=torch.bfloat16))
    assert plan_of_constant(kr.Constant(weights, copy=False))({})["y"].tolist() == [1.5, -2]
    assert plan_of_constant(weights.to(torch.float8_e4m3fn))({})["y"].tolist() == [1.5, -2]
    with refused('input "x" needs an array'):
        conversion((1,))({"x": torch.empty(1, device="meta")})
