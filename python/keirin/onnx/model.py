"""A loaded model, and what a pickle of one holds."""

from __future__ import annotations

import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy.typing as npt

import keirin as kr
from keirin._core import OnnxModel

from .stamps import Stamp

if TYPE_CHECKING:
    import onnx

Array = npt.NDArray[Any]

operators = OnnxModel.operators


def load(
    model: str | os.PathLike[str] | bytes | onnx.ModelProto,
    runtime: kr.Runtime | None = None,
    **plan_options: Any,
) -> Model:
    """Reads a model. The options are those of `Runtime.plan`, and apply to each of its plans."""
    source: Path | bytes
    if isinstance(model, (str, os.PathLike)):
        source = Path(model).absolute()
        source.stat()  # For the usual FileNotFoundError.
    elif isinstance(model, (bytes, bytearray, memoryview)):
        source = bytes(model)
    elif hasattr(model, "SerializeToString"):
        source = model.SerializeToString()
    else:
        raise kr.Error(f"a model is a path, bytes or a ModelProto, got {type(model).__name__}")
    if not isinstance(runtime, (kr.Runtime, type(None))):
        raise kr.Error(f"the runtime must be a Runtime or None, got {type(runtime).__name__}")
    return Model(source, runtime, plan_options)


class Model(OnnxModel):
    """What `load` gives. Call it with a dict of arrays, from any number of threads.

    A pickle holds the arguments of `load`. For a path it also holds a stamp of each of the model's
    files, so that unpickling fails rather than give another model.
    """

    def __init__(
        self, source: Path | bytes, runtime: kr.Runtime | None, plan_options: dict[str, Any]
    ) -> None:
        start = time.time_ns()
        super().__init__(source, runtime, plan_options)
        self._arguments = (source, runtime, plan_options)
        self._stamps = [Stamp.of(file, read_since=start) for file in self.files]

    def __reduce__(self) -> tuple[Any, ...]:
        self._check(self._stamps)
        return Model, self._arguments, self._stamps

    def __setstate__(self, stamps: list[Stamp]) -> None:
        self._check(stamps)

    def __copy__(self) -> Model:
        return self

    def __deepcopy__(self, memo: object) -> Model:
        return self

    def _check(self, stamps: list[Stamp]) -> None:
        """That the files of these stamps are unchanged, and are those that this model is from."""
        own = [stamp.status for stamp in self._stamps]
        for stamp in stamps:
            if stamp.status not in own or not stamp.holds():
                raise kr.Error(
                    f'"{stamp.path}" has changed since the model was loaded, so a pickle would not '
                    "give the same model; load it again, or from its bytes"
                )
