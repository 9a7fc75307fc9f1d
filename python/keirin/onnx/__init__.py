"""Runs ONNX models. docs/onnx.md is the manual."""

from .backend import Backend
from .model import Model, load

__all__ = ["Backend", "Model", "load"]
