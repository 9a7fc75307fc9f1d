"""Writes the ONNX files that the benchmarks time: `python3 bench/export_models.py FOLDER`.

Weights come from Hugging Face, except where a file of bench/exports/ says that they are random.
"""

import argparse
import re
from collections.abc import Callable
from pathlib import Path

import torch
from exports import decoders, detectors, encoders, generators, images, speech

# A file that is made from another comes after it.
EXPORTS: list[Callable[[Path], None]] = [
    encoders.minilm,
    encoders.minilm_int8,
    encoders.minilm_optimised,
    encoders.minilm_int4,
    encoders.minilm_int4_qdq,
    images.resnet50,
    images.resnet50_int8,
    images.mobilenet_v2,
    images.efficientnet_b0,
    images.convnext_tiny,
    images.vit,
    images.unet,
    speech.piper,
    speech.kokoro,
    speech.kokoro_int8,
    speech.kokoro_phaseless,
    speech.kokoro_int8_phaseless,
    speech.whisper_encoder,
    speech.whisper_decoder,
    detectors.ssdlite,
    detectors.mask_rcnn,
    decoders.distilgpt2,
    decoders.smollm2,
]
# Each of these writes a folder.
FOLDERS = [generators.smollm2_generator, generators.llama_1b_generator]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", metavar="REGEX", default="", help="write only these files")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for write in EXPORTS + FOLDERS:
        path = options.folder / write.__name__.replace("_", "-")
        path = path if write in FOLDERS else path.with_suffix(".onnx")
        if re.search(options.only, path.stem) and not path.exists():
            torch.manual_seed(0)
            write(path)
            print(path, flush=True)


if __name__ == "__main__":
    main()
