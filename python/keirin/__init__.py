"""Deep-learning operations, from a graph to a fast plan."""

import typing as _typing
from collections.abc import Iterable as _Iterable
from importlib import import_module as _import_module

from . import _core
from ._core import *  # noqa: F403

del OnnxModel, TorchStage, TorchThreads  # noqa: F821

__version__ = _core.version()


class Error(Exception):
    """Any failure of the library. `refusals` pairs each engine that was not used with why."""

    def __init__(
        self,
        message: str,
        code: _core.ErrorCode = _core.ErrorCode.invalid_argument,
        refusals: _Iterable[tuple[str, str]] = (),
    ) -> None:
        super().__init__(message)
        self.code = code
        self.refusals = list(refusals)


class OutOfMemoryError(Error, MemoryError):
    """The Error whose code is `out_of_memory`."""


if _typing.TYPE_CHECKING:
    from . import onnx as onnx
    from . import onnxruntime as onnxruntime
    from . import torch as torch
else:

    def __getattr__(name):
        """Import `keirin.onnx`, `keirin.onnxruntime` or `keirin.torch` on first use."""
        if name not in ("onnx", "onnxruntime", "torch"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return _import_module(f"keirin.{name}")
