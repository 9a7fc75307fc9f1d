"""Fourier transforms as speech models use them."""

import numpy as np
from small_models import assert_agrees, model_of, saved


def test_a_constant_frame_has_a_phase(tmp_path):
    """Kokoro's source is constant wherever its speech is unvoiced. One NaN spoils all its audio."""
    window = np.hanning(21)[:-1].astype(np.float32)
    text = "(float[n, 40] x) => (float[n, 5, 11, 2] y) { y = STFT(x, step, window) }"
    path = saved(model_of(text, step=np.int64(5), window=window), tmp_path)
    x = np.linspace(0.01, 1, 300, dtype=np.float32)[:, None].repeat(40, 1)
    model = assert_agrees(path, [{"x": x}], 1e-5)
    assert model({"x": x})["y"].any(axis=-1).all()
    assert not model({"x": 0 * x})["y"].any()
