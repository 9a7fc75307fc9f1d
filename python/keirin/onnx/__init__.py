"""Runs ONNX models. docs/onnx.md is the manual."""

import typing as _typing

from .model import Model, load, operators

__all__ = ["Backend", "Model", "load", "operators"]

if _typing.TYPE_CHECKING:
    from .backend import Backend
else:

    def __getattr__(name):
        """Import `Backend` on first use, since it alone needs the onnx package."""
        if name != "Backend":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from .backend import Backend

        return Backend
