"""Keirin as an execution provider of ONNX Runtime. See docs/onnxruntime.md."""

from __future__ import annotations

import os
import threading
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import __version__

if TYPE_CHECKING:
    import onnxruntime

__all__ = ["get_ep_name", "get_ep_names", "get_library_path", "session"]

_registering = threading.Lock()


def get_library_path() -> str:
    """Return the path for `onnxruntime.register_execution_provider_library`."""
    return str(Path(__file__).with_name("lib") / f"libkeirin.so.{__version__.partition('.')[0]}")


def get_ep_name() -> str:
    """Return the `ep_name` of Keirin's entry in `onnxruntime.get_ep_devices()`."""
    return "KeirinExecutionProvider"


def get_ep_names() -> list[str]:
    """Return that name in a list, as the packages of other providers do."""
    return [get_ep_name()]


def _text_of(value: object) -> str:
    if isinstance(value, list | tuple):
        return ",".join(value)
    return value.name if isinstance(value, Enum) else str(value)


def session(
    model: str | os.PathLike[str] | bytes,
    options: onnxruntime.SessionOptions | None = None,
    **provider_options: Any,
) -> onnxruntime.InferenceSession:
    """Return a session that runs on Keirin, with ONNX Runtime's own kernels for the rest.

    The provider is added to `options`, which therefore serve one call. Keyword arguments are the
    provider's options, such as `effort="measure"`.
    """
    import onnxruntime

    def devices() -> list[Any]:
        return [each for each in onnxruntime.get_ep_devices() if each.ep_name == get_ep_name()]

    with _registering:
        if not devices():
            onnxruntime.register_execution_provider_library(get_ep_name(), get_library_path())
    options = options or onnxruntime.SessionOptions()
    settings = {"threads": options.intra_op_num_threads, **provider_options}
    texts = {key: _text_of(value) for key, value in settings.items() if value is not None}
    options.add_provider_for_devices(devices()[:1], texts)
    # After an error, ONNX Runtime would otherwise go on without the provider.
    return onnxruntime.InferenceSession(model, options, enable_fallback=False)
