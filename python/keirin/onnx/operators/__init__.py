"""ONNX's operators. Each module of this package registers a family of them."""

import importlib
import pkgutil

from .registry import OPERATORS, Operand, Operator

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

__all__ = ["OPERATORS", "Operand", "Operator"]
