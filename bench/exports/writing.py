"""Downloading and exporting ONNX files, for all the families of models."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import nn


class Logits(nn.Module):
    """A Hugging Face model with one input and one output."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.model(x).logits


def download(repository: str, file: str, path: Path) -> None:
    """Copy a file as it is published on Hugging Face."""
    shutil.copy(transformers.utils.cached_file(repository, file), path)


def with_statistics_of(images: torch.Tensor, model: nn.Module) -> nn.Module:
    """Batch norm takes these images' statistics, so that values neither die nor grow."""
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1
    with torch.no_grad():
        model.train()(images)
    return model


def export_named(
    model: nn.Module,
    inputs: Mapping[str, torch.Tensor],
    outputs: Sequence[str],
    dynamic_shapes: Any,
    path: Path,
) -> None:
    """Export with PyTorch's default exporter, to one file."""
    torch.onnx.export(
        model.eval(),
        tuple(inputs.values()),
        path,
        input_names=list(inputs),
        output_names=outputs,
        dynamic_shapes=dynamic_shapes,
        external_data=False,
        verbose=False,
    )


def export(model: nn.Module, example: torch.Tensor, path: Path, dynamic: tuple[str, ...]) -> None:
    """Export a model of one input and one output. `dynamic` names the input's leading axes."""
    axes = {axis: torch.export.Dim(name, max=1024) for axis, name in enumerate(dynamic)}
    export_named(model, {"input": example}, ["output"], (axes,), path)
