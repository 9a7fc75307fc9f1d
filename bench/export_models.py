"""Writes the ONNX files that bench/models.py times: `python3 bench/export_models.py FOLDER`.

Weights come from Hugging Face, except MobileNetV2's and the U-Net's, which are random.
"""

import argparse
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torchvision
import transformers
from huggingface_hub import hf_hub_download
from onnxruntime import quantization
from torch import nn

IMAGE = (1, 3, 224, 224)
CALIBRATION_IMAGES = 8


class Logits(nn.Module):
    """A Hugging Face model with one input and one output."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.model(x).logits


class UNet(nn.Module):
    """One level of a U-Net, with the levels below it inside."""

    def __init__(self, inputs: int, width: int, levels: int) -> None:
        super().__init__()
        self.down = self.two_convolutions(inputs, width)
        self.below = None
        if levels > 1:
            upsample = nn.ConvTranspose2d(2 * width, width, 2, stride=2)
            self.below = nn.Sequential(
                nn.MaxPool2d(2), UNet(width, 2 * width, levels - 1), upsample
            )
            self.up = self.two_convolutions(2 * width, width)

    @staticmethod
    def two_convolutions(inputs: int, width: int) -> nn.Module:
        layers = []
        for channels in (inputs, width):
            layers += [nn.Conv2d(channels, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU()]
        return nn.Sequential(*layers)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.down(x)
        return x if self.below is None else self.up(torch.cat([x, self.below(x)], dim=1))


def with_random_weights(model: nn.Module) -> nn.Module:
    """Batch norm takes the statistics of a random batch, so that values neither die nor grow."""
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1
    with torch.no_grad():
        model.train()(torch.randn(2, *IMAGE[1:]))
    return model


def export(model: nn.Module, example: torch.Tensor, path: Path, dynamic: tuple[str, ...]) -> None:
    """`dynamic` names the leading axes of the input."""
    axes = {axis: torch.export.Dim(name, max=1024) for axis, name in enumerate(dynamic)}
    torch.onnx.export(
        model.eval(),
        (example,),
        path,
        input_names=["input"],
        output_names=["output"],
        dynamic_shapes=(axes,),
        external_data=False,
        verbose=False,
    )


def export_image_model(model: nn.Module, path: Path) -> None:
    export(model, torch.randn(2, *IMAGE[1:]), path, ("batch",))


def minilm(path: Path) -> None:
    shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)


def resnet50(path: Path) -> None:
    model = transformers.ResNetForImageClassification.from_pretrained("microsoft/resnet-50")
    export_image_model(Logits(model), path)


def resnet50_int8(path: Path) -> None:
    class Images(quantization.CalibrationDataReader):
        batches = ({"input": torch.randn(IMAGE).numpy()} for _ in range(CALIBRATION_IMAGES))

        def get_next(self) -> dict[str, Any] | None:
            return next(self.batches, None)

    # Unsigned activations, which are ONNX Runtime's fast path on x86.
    quantization.quantize_static(
        path.with_stem("resnet50"),
        path,
        Images(),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
    )


def mobilenet_v2(path: Path) -> None:
    export_image_model(with_random_weights(torchvision.models.mobilenet_v2()), path)


def vit(path: Path) -> None:
    model = transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    export_image_model(Logits(model), path)


def distilgpt2(path: Path) -> None:
    model = transformers.GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2", use_cache=False)
    export(Logits(model), torch.randint(1000, (2, 16)), path, ("batch", "sequence"))


def unet(path: Path) -> None:
    model = nn.Sequential(UNet(IMAGE[1], width=32, levels=5), nn.Conv2d(32, 2, 1))
    export_image_model(with_random_weights(model), path)


EXPORTS: list[Callable[[Path], None]] = [
    minilm,
    resnet50,
    resnet50_int8,
    mobilenet_v2,
    vit,
    distilgpt2,
    unet,
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for write in EXPORTS:
        path = folder / f"{write.__name__.replace('_', '-')}.onnx"
        if not path.exists():
            torch.manual_seed(0)
            write(path)
            print(path, flush=True)


if __name__ == "__main__":
    main()
