"""Image classifiers and a U-Net. Only ResNet-50 and ViT have trained weights."""

from pathlib import Path
from typing import Any

import torch
import torchvision
import transformers
from onnxruntime import quantization
from torch import nn

from .writing import Logits, export, with_statistics_of

IMAGE = (1, 3, 224, 224)
CALIBRATION_IMAGES = 8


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
    return with_statistics_of(torch.randn(2, *IMAGE[1:]), model)


def export_image_model(model: nn.Module, path: Path) -> None:
    export(model, torch.randn(2, *IMAGE[1:]), path, ("batch",))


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


def efficientnet_b0(path: Path) -> None:
    export_image_model(with_random_weights(torchvision.models.efficientnet_b0()), path)


def convnext_tiny(path: Path) -> None:
    # A block's scale starts at 1e-6, which would hide its errors.
    export_image_model(torchvision.models.convnext_tiny(layer_scale=0.5).eval(), path)


def vit(path: Path) -> None:
    model = transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    export_image_model(Logits(model), path)


def unet(path: Path) -> None:
    model = nn.Sequential(UNet(IMAGE[1], width=32, levels=5), nn.Conv2d(32, 2, 1))
    export_image_model(with_random_weights(model), path)
