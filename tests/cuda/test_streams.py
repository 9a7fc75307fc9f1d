"""Python tells DLPack's producers its stream. This runs on the mock GPUs."""

import ctypes

import keirin as kr
import numpy as np
import pytest

PER_THREAD = 2
cuda = ctypes.CDLL(None)
capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class OldArray:
    """Four floats on the first GPU, from a producer whose only argument is the stream."""

    def __init__(self):
        self.streams = []
        self._data = ctypes.c_void_p()
        assert cuda.cudaMalloc(ctypes.byref(self._data), ctypes.c_size_t(16)) == 0

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        capsule = np.zeros(4, "f").__dlpack__()
        tensor = capsule_pointer(capsule, b"dltensor")
        ctypes.c_void_p.from_address(tensor).value = self._data.value
        (ctypes.c_int32 * 2).from_address(tensor + 8)[:] = self.__dlpack_device__()
        return capsule


class Array(OldArray):
    def __dlpack__(self, *, stream=None, max_version=None, copy=None):
        assert copy is False
        return super().__dlpack__(stream)


class ManagedArray(Array):
    def __dlpack_device__(self):
        return 13, 0


class ArrayThatCannotPromiseNoCopy(OldArray):
    def __dlpack__(self, *, stream=None, max_version=None, copy=None):
        if copy is not None:
            raise NotImplementedError
        return super().__dlpack__(stream)


class Parameter(Array):
    """Behaves like a PyTorch tensor that requires a gradient."""

    requires_grad = True

    def __dlpack__(self, **arguments):
        raise BufferError

    def detach(self):
        detached = Array()
        detached.streams = self.streams
        return detached


@pytest.mark.parametrize(
    "kind", [Array, OldArray, ManagedArray, ArrayThatCannotPromiseNoCopy, Parameter]
)
@pytest.mark.parametrize("method", ["run", "__call__", "profile"])
@pytest.mark.parametrize(("stream", "told"), [(0, 1), (PER_THREAD, PER_THREAD)])
def test_each_producer_is_told_the_stream_once(kind, method, stream, told):
    graph = kr.Graph()
    graph.output("y", kr.relu(graph.input("x", kr.f32, (4,))))
    plan = kr.Runtime(kr.cuda(), store="").plan(graph)
    arrays = {"x": kind(), "y": kind()}
    getattr(plan, method)(arrays, stream=stream)
    assert [each.streams for each in arrays.values()] == [[told], [told]]
    assert cuda.cudaStreamSynchronize(ctypes.c_void_p(stream)) == 0
