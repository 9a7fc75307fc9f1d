"""kr.Model with a tracer in Python: symbolic sizes, guards, and what escapes a trace."""

import gc
import operator
import os
import signal
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import keirin as kr
import ml_dtypes
import numpy as np
import pytest

ROWS = [kr.ModelPort("x", kr.f32, ("rows", 4))]


def counting(*dims):
    return np.arange(np.prod(dims), dtype=np.float32).reshape(dims)


def traced(function, ports=ROWS, result=kr.f32, **options):
    """A model of `function(trace, x)`, and the list of the traces that it has had."""
    traces = []

    def tracer(trace):
        traces.append(trace)
        return function(trace, *trace.inputs)

    return kr.Model(ports, [kr.ModelPort("y", result)], tracer, **options), traces


def test_one_trace_serves_many_sizes():
    weights = counting(4, 6)
    shared = kr.Constant(weights)

    def layer(trace, x):
        rows, columns = x.shape
        assert (type(rows), type(columns)) == (kr.Size, int)
        return kr.reshape(x @ trace.constant("w", shared), (rows * 2, 3))

    model, traces = traced(layer)
    for rows in (5, 9, 130):
        x = counting(rows, 4)
        assert (model({"x": x})["y"] == (x @ weights).reshape(-1, 3)).all()
    assert len(traces) == 1


def test_a_blocked_layout_keeps_sizes_symbolic():
    triples = kr.BlockedLayout([(1, 3)])

    def there_and_back(trace, x):
        return kr.from_blocked(kr.to_blocked(x, triples) + 1, triples, x.shape)

    model, traces = traced(there_and_back)
    for rows in (5, 9, 130):
        assert (model({"x": counting(rows, 4)})["y"] == counting(rows, 4) + 1).all()
    assert len(traces) == 1


def scalar(trace, value, dtype=np.int64):
    return trace.constant("scalar", np.array(value, dtype))


def image(x):
    return kr.reshape(x, (1, 1, x.shape[0], 4))


# Each has a function of a trace, x and its rows, and the shape that it gives for so many rows.
SIZED = {
    "reshape": (lambda t, x, n: kr.reshape(x, (2, 2 * n)), lambda n: (2, 2 * n)),
    "broadcast": (lambda t, x, n: kr.broadcast(x, (n + 1, n, 4)), lambda n: (n + 1, n, 4)),
    "slice": (lambda t, x, n: kr.slice(x, 0, n // 2, n - 1), lambda n: (n - 1 - n // 2, 4)),
    "pad": (lambda t, x, n: kr.pad(x, (n, 0), (2 * n, 0)), lambda n: (4 * n, 4)),
    "top_k": (lambda t, x, n: kr.top_k(x, n - 2, 0).values, lambda n: (n - 2, 4)),
    "nonzero": (lambda t, x, n: kr.nonzero(x, n).rows, lambda n: (n, 2)),
    "arange": (lambda t, x, n: kr.arange(scalar(t, 0), scalar(t, 1), n), lambda n: (n,)),
    "mask": (lambda t, x, n: kr.triangular_mask(scalar(t, 0), n, n + 1), lambda n: (n, n + 1)),
    "random": (lambda t, x, n: kr.random_numbers(scalar(t, [1, 2]), (n, 3)), lambda n: (n, 3)),
    "interpolate": (
        lambda t, x, n: kr.interpolate(image(x), (n + 3, 4)),
        lambda n: (1, 1, n + 3, 4),
    ),
    "resample": (
        lambda t, x, n: kr.resample(image(x), (2 * n, 8), kr.ResampleMode.nearest),
        lambda n: (1, 1, 2 * n, 8),
    ),
    "conv_transposed": (
        lambda t, x, n: kr.conv_transposed(
            image(x), scalar(t, np.ones((1, 1, 2, 2)), np.float32), (2 * n, 8), stride=(2, 2)
        ),
        lambda n: (1, 1, 2 * n, 8),
    ),
}


@pytest.mark.parametrize("name", SIZED)
def test_a_function_keeps_its_sizes_symbolic(name):
    function, shape_for = SIZED[name]
    model, traces = traced(lambda trace, x: kr.convert(function(trace, x, x.shape[0]), kr.f32))
    for rows in (11, 13, 22):
        assert model({"x": counting(rows, 4)})["y"].shape == shape_for(rows)
    assert len(traces) == 1


def arithmetic(n):
    return [n + 2, 3 - n, n * n, -n // 4, -n % 4, 100 // n, 100 % n, abs(5 - n), n * np.int64(3)]


def test_sizes_compute_as_ints_do():
    model, traces = traced(lambda trace, x: trace.tensor_of(arithmetic(x.shape[0])), result=kr.s64)
    for rows in (7, 9, 30):
        assert model({"x": counting(rows, 4)})["y"].tolist() == arithmetic(rows)
    assert len(traces) == 1


@pytest.mark.parametrize("compare", ["lt", "le", "gt", "ge", "eq", "ne"])
def test_a_comparison_gives_a_graph_for_each_answer(compare):
    holds = getattr(operator, compare)
    model, traces = traced(lambda _, x: x + 1 if holds(x.shape[0], 6) else x - 1)
    for rows in (8, 7, 6, 5, 3, 9, 6):
        assert model({"x": np.zeros((rows, 4), "f4")})["y"][0, 0] == (1 if holds(rows, 6) else -1)
    assert len(traces) == 2


@pytest.mark.parametrize(
    "use", [int, float, hash, lambda n: len(range(n)), lambda n: n**-0.5, lambda n: 0.5 * n / 3]
)
def test_any_other_use_gives_a_graph_for_each_size(use):
    model, traces = traced(lambda _, x: x + float(use(x.shape[0])))
    for rows in (4, 5, 4):
        assert model({"x": np.zeros((rows, 4), "f4")})["y"][0, 0] == np.float32(use(rows))
    assert len(traces) == 2


def test_a_hint_or_a_repr_fixes_nothing():
    seen = []
    model, traces = traced(lambda _, x: seen.append((x.shape[0].hint, repr(x))) or -x)
    for rows in (4, 5):
        model({"x": counting(rows, 4)})
    assert (len(traces), seen) == (1, [(4, "<Tensor 'x' f32 [4, 4]>")])


def test_a_size_beside_a_tensor_stays_symbolic():
    model, traces = traced(lambda _, x: (x.shape[0] - x) / x.shape[0])
    for rows in (3, 41):
        x = counting(rows, 4)
        assert (model({"x": x})["y"] == (rows - x) / rows).all()
    assert len(traces) == 1


def test_a_small_input_may_give_a_size():
    def head(trace, x, count):
        assert trace.constant_in(count) is None
        assert trace.constant_in(scalar(trace, 3) * 2) == 6
        assert trace.numbers_in(scalar(trace, [0.5, 2], np.float32)) == [0.5, 2]
        return kr.slice(x, 0, 0, trace.sizes_in(count + 1)[0])

    model, traces = traced(head, [*ROWS, kr.ModelPort("count", kr.s64, ())])
    for count in (2, 4, 5, 7):
        assert (model({"x": counting(9, 4), "count": count})["y"] == counting(count + 1, 4)).all()
    assert len(traces) == 2, "the value is fixed at first, and symbolic once it has changed"


def test_a_trace_takes_gradients():
    model, _ = traced(lambda trace, x: trace.gradients([kr.Seed(x * x)], [x]))
    for rows in (2, 3):
        assert (model({"x": counting(rows, 4)})["y"] == 2 * counting(rows, 4)).all()


STALE_USES = {
    "arithmetic": lambda trace, x, size: size + 1,
    "comparison": lambda trace, x, size: size == 3,
    "int": lambda trace, x, size: int(size),
    "shape": lambda trace, x, size: kr.Graph().input("z", kr.f32, (2,)).shape[0] * size,
    "argument": lambda trace, x, size: kr.reshape(kr.Graph().input("z", kr.f32, (3,)), (size,)),
    "inputs": lambda trace, x, size: trace.inputs,
    "constant": lambda trace, x, size: trace.constant("c", np.ones(1)),
    "operation": lambda trace, x, size: kr.relu(x),
    "tensor's size": lambda trace, x, size: x.shape[0] + 1,
    "tensor's dims": lambda trace, x, size: x.dims,
}


@pytest.mark.parametrize("use", STALE_USES)
@pytest.mark.parametrize("where", ["afterwards", "without the model", "in another trace"])
def test_what_escapes_a_trace_raises(use, where):
    escaped = []
    model, _ = traced(lambda trace, x: escaped.extend([trace, x, x.shape[0]]) or -x)
    model({"x": counting(3, 4)})
    if where == "without the model":
        del model
    with pytest.raises(kr.Error, match="trace"):
        if where == "in another trace":
            traced(lambda *_: STALE_USES[use](*escaped))[0]({"x": counting(3, 4)})
        else:
            STALE_USES[use](*escaped)


def test_a_size_may_outlive_the_escaped_tensor_that_it_is_of():
    escaped = []
    traced(lambda _, x: escaped.append(x) or -x)[0]({"x": counting(3, 4)})

    def late(_, x):
        rows = escaped.pop().shape[0]
        gc.collect()
        return x * (rows + 1)

    with pytest.raises(kr.Error, match="after its trace has ended"):
        traced(late)[0]({"x": counting(3, 4)})


def test_a_size_is_of_no_use_to_another_thread_or_an_inner_trace():
    def outer(_, x):
        rows = x.shape[0]
        with ThreadPoolExecutor(1) as pool, pytest.raises(kr.Error, match="valid only within"):
            pool.submit(lambda: rows + 1).result()
        with pytest.raises(kr.Error, match="valid only within"):
            traced(lambda _, z: z * rows)[0]({"x": counting(2, 4)})
        return x * rows

    assert traced(outer)[0]({"x": counting(3, 4)})["y"][0, 1] == 3


@pytest.mark.parametrize("error", [KeyError("mine"), KeyboardInterrupt(), kr.Error("mine")])
def test_a_tracers_exception_reaches_the_caller_and_leaves_the_model_usable(error):
    errors = [error]

    def fail_once(_, x):
        if errors:
            raise errors.pop()
        return -x

    model, _ = traced(fail_once)
    with pytest.raises(type(error)) as caught:
        model({"x": counting(2, 4)})
    assert caught.value is error
    assert model({"x": counting(2, 4)})["y"][1, 3] == -7


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda _, x: None, "must return a Tensor or a sequence of them, got None"),
        (lambda _, x: [x, None], "must return a Tensor"),
        (lambda _, x: [], "output"),
        (lambda _, x: [x, x], "output"),
        (lambda _, x: kr.Graph().input("z", kr.f32, (1,)), "graph"),
        (lambda _, x: x > 0, "f32"),
    ],
)
def test_a_wrong_result_is_refused(function, message):
    with pytest.raises(kr.Error, match=message):
        traced(function)[0]({"x": counting(2, 4)})


@pytest.mark.parametrize(
    ("dtype", "type_"),
    [
        (np.int16, kr.s16),
        (np.uint16, kr.u16),
        (np.uint32, kr.u32),
        (np.uint64, kr.u64),
        (np.longlong, kr.s64),
        (">f4", kr.f32),
        (ml_dtypes.bfloat16, kr.bf16),
        (ml_dtypes.float8_e4m3fn, kr.f8_e4m3),
        (ml_dtypes.int4, kr.s4),
        (ml_dtypes.uint4, kr.u4),
    ],
)
def test_arrays_of_each_type_go_in_and_come_out(dtype, type_):
    values = [[0, 1, 7], [5, 2, 3], [6, 4, -3 if type_.name[0] != "u" else 15]]
    x, port = np.array(values).astype(dtype), kr.ModelPort("x", type_)
    widen, _ = traced(lambda _, x: kr.convert(x, kr.f32), [port])
    narrow, _ = traced(lambda _, x: kr.convert(x, type_), [kr.ModelPort("x", kr.f32)], type_)
    assert widen({"x": x})["y"].tolist() == values
    y = narrow({"x": np.float32(values)})["y"]
    assert y.dtype == port.dtype == np.dtype(dtype).newbyteorder("=")
    assert y.astype(np.float32).tolist() == values


class OnlyDlpack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


def test_an_input_may_come_through_dlpack_alone():
    model, x = traced(lambda _, x: -x)[0], counting(4, 3).T
    assert (model({"x": OnlyDlpack(x)})["y"] == -x).all()


def test_pytorchs_tensors_are_inputs_whatever_numpy_makes_of_them():
    torch = pytest.importorskip("torch")
    x = torch.arange(8.0).reshape(2, 4)
    lazily_negated = torch.complex(x, -x).conj().imag
    for tensor in (x, x.bfloat16(), x.T.contiguous().T, x.clone().requires_grad_(), lazily_negated):
        ports = [kr.ModelPort("x", kr.bf16 if tensor.dtype == torch.bfloat16 else kr.f32)]
        model, _ = traced(lambda _, x: kr.convert(x, kr.f32), ports)
        assert model({"x": tensor})["y"].tolist() == x.tolist()


def test_a_call_copies_no_row_major_input_and_no_output():
    addresses = []

    def note_addresses(x, result):
        addresses.extend([x.ctypes.data, result.ctypes.data])

    runtime, x = kr.Runtime(), counting(3, 4)
    runtime.add_engine(kr.Engine("spy", [kr.OpKind.softmax], lambda _: kr.Kernel(note_addresses)))
    y = traced(lambda _, x: kr.softmax(x), runtime=runtime)[0]({"x": x})["y"]
    assert addresses == [x.ctypes.data, y.ctypes.data]


class Layer:
    """Holds a model that refers back to it in every way that a model can."""

    def __init__(self):
        runtime, keep_all = kr.Runtime(log=self.agree), kr.Filter(predicate=self.agree)
        outputs = [kr.ModelPort("y", kr.f32)]
        self.model = kr.Model(ROWS, outputs, self.trace, runtime, filter=keep_all)

    def agree(self, *_):
        return True

    def trace(self, trace):
        return -trace.inputs[0]


def test_a_model_keeps_its_callbacks_alive_and_a_cycle_through_them_is_collected():
    model = Layer().model
    gc.collect()
    assert model({"x": counting(2, 4)})["y"][1, 3] == -7
    alive = weakref.ref(model)
    del model
    gc.collect()
    assert alive() is None


def test_threads_may_trace_at_once():
    model, _ = traced(lambda _, x: x + int(x.shape[0]))
    sizes = [2 + each % 9 for each in range(60)]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda rows: model({"x": counting(rows, 4)})["y"][0, 0], sizes)
        assert list(results) == sizes


def test_a_tracer_that_needs_a_graph_of_its_own_model_is_refused():
    def recursive(_, x):
        return x + float(model({"x": counting(1, 4)})["y"][0, 0]) if x.shape[0] > 1 else x + 1

    model, _ = traced(recursive)
    with pytest.raises(kr.Error, match="a tracer called its own model"):
        model({"x": counting(2, 4)})
    model({"x": counting(1, 4)})
    assert model({"x": counting(2, 4)})["y"][0, 0] == 1


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_may_trace_although_another_thread_was_tracing_at_the_fork():
    tracing, forked = threading.Event(), threading.Event()

    def wait_for_the_fork(_, x):
        tracing.set()
        forked.wait()
        return -x

    model, _ = traced(wait_for_the_fork)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(model, {"x": counting(2, 4)})
        assert tracing.wait(60)
        child = os.fork()
        forked.set()
        if child == 0:
            try:
                signal.alarm(60)
                os._exit(int(model({"x": counting(2, 4)})["y"][1, 3] != -7))
            finally:
                os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
