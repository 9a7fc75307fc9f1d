"""The back end of `torch.compile(model, backend="keirin")`, for inference and training."""

from .compiling import backend
from .explanation import Explanation, explain

__all__ = ["Explanation", "backend", "explain"]
