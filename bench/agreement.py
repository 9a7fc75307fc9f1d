"""Distances between two runs' outputs: 0 for equal ones, and not finite for other shapes."""

from __future__ import annotations

import math

import numpy as np
from keirin.onnx.measuring import difference
from model_inputs import Arrays
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

# A frame is 43 ms of Kokoro's 24 kHz audio.
FRAME = 1024
BANDS = 24
# Power this far below the loudest band's is silence, whose level does not matter.
SILENCE = 1e-5


def shapes_differ(outputs: Arrays, expected: Arrays) -> bool:
    return any(outputs[name].shape != array.shape for name, array in expected.items())


def rms_difference(outputs: Arrays, expected: Arrays) -> float:
    """The norm of the difference in the worst output, as a share of that output's norm."""
    if shapes_differ(outputs, expected):
        return math.inf
    norm = np.linalg.norm
    return float(np.max([norm(outputs[name] - x) / norm(x) for name, x in expected.items()]))


def detection_difference(outputs: Arrays, expected: Arrays) -> float:
    """As `difference`, but detections whose scores nearly tie may come in either order."""
    if shapes_differ(outputs, expected) or not len(expected["labels"]):
        return math.inf
    distances = np.abs(expected["boxes"][:, None] - outputs["boxes"]).max(axis=2)
    distances[expected["labels"][:, None] != outputs["labels"]] = math.inf
    order = distances.argmin(axis=1)
    paired = difference({name: x[order] for name, x in outputs.items()}, expected)
    ranked = difference({"scores": outputs["scores"]}, expected)
    return float(np.max([paired, ranked]))


def band_levels(outputs: Arrays) -> NDArray[np.float64]:
    """The power of the waveform in each frame and band, in decibels."""
    frames = sliding_window_view(outputs["waveform"].ravel(), FRAME)[:: FRAME // 4]
    power = np.abs(np.fft.rfft(frames * np.hanning(FRAME))) ** 2
    edges = np.geomspace(8, FRAME // 2, BANDS, endpoint=False).astype(int)
    bands = np.add.reduceat(power, [0, *edges], axis=1)
    return np.asarray(10 * np.log10(bands + SILENCE * bands.max()), np.float64)


def spectral_distance(outputs: Arrays, expected: Arrays) -> float:
    """The mean difference in decibels of two waveforms' spectrograms, which ignores phase."""
    if shapes_differ(outputs, expected):
        return math.inf
    return float(np.abs(band_levels(outputs) - band_levels(expected)).mean())
