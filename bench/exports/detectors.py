"""Torchvision's detectors with their post-processing.

The weights are random. The norms' statistics and the threshold of the scores are fitted to the
benchmark's kind of image, so that an image has from a few detections to a few hundred.
"""

from itertools import islice
from pathlib import Path

import torch
from model_inputs import scenes
from torch import nn
from torchvision.models import detection

from .writing import with_statistics_of

SIZE = 320
CALIBRATION_IMAGES = 6
FEWEST_DETECTIONS = 8


def calibrate(model: nn.Module, scorer: nn.Module) -> list[torch.Tensor]:
    """Fit the backbone's norms and the threshold of `scorer`, and return the images used."""
    images = [torch.from_numpy(each["image"]) for each in islice(scenes(1), CALIBRATION_IMAGES)]
    with_statistics_of(model.eval().transform(images)[0].tensors, model.backbone)
    most = scorer.detections_per_img
    scorer.score_thresh, scorer.detections_per_img = 0.02, FEWEST_DETECTIONS
    with torch.no_grad():
        lowest = [float(model.eval()([image])[0]["scores"][-1]) for image in images]
    scorer.score_thresh, scorer.detections_per_img = min(lowest), most
    return images


def export_detector(model: nn.Module, scorer: nn.Module, outputs: list[str], path: Path) -> None:
    """Only the TorchScript exporter takes the post-processing."""
    image, *_ = calibrate(model, scorer)
    axes = {name: {0: "detections"} for name in outputs} | {"image": {1: "height", 2: "width"}}
    if "masks" in axes:
        axes["masks"] |= {2: "height", 3: "width"}
    with torch.no_grad():
        torch.onnx.export(
            model,
            ([image],),
            path,
            input_names=["image"],
            output_names=outputs,
            dynamic_axes=axes,
            opset_version=17,
            dynamo=False,
        )


def ssdlite(path: Path) -> None:
    model = detection.ssdlite320_mobilenet_v3_large(weights_backbone=None)
    # The heads' norms keep their initial statistics, under which these weights are too small.
    for block in model.head.classification_head.module_list:
        nn.init.normal_(block[0][0].weight, std=0.3)
        nn.init.normal_(block[1].weight, std=2 / block[1].in_channels ** 0.5)
    for block in model.head.regression_head.module_list:
        nn.init.normal_(block[0][0].weight, std=0.3)
    export_detector(model, model, ["boxes", "scores", "labels"], path)


def mask_rcnn(path: Path) -> None:
    model = detection.maskrcnn_resnet50_fpn(weights_backbone=None, min_size=SIZE, max_size=2 * SIZE)
    # Residual branches are small in a trained network. At full size they amplify rounding errors.
    for name, weight in model.named_parameters():
        if name.endswith("bn3.weight"):
            nn.init.constant_(weight, 0.2)
    nn.init.normal_(model.roi_heads.box_predictor.cls_score.weight, std=0.2)
    export_detector(model, model.roi_heads, ["boxes", "labels", "scores", "masks"], path)
