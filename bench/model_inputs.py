"""Inputs that change at each call, for the files of bench/export_models.py. Needs only NumPy.

Each function takes a seed and returns a stream of inputs by name. No stream repeats a shape, except
where the model has only one, so a stream ends when its shapes run out. A decoder's stream takes its
next cache from the outputs given to `send`. With `next`, or in a loop, the cache is random.

    for inputs in STREAMS["piper"](0):
        outputs = model(inputs)
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Mapping
from contextlib import suppress
from typing import Any, Optional

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
Stream = Generator[Arrays, Optional[Mapping[str, NDArray[Any]]], None]

# Both voices get this text's phonemes, since random ones would not have the durations of speech.
# It reads "the train left the station early in the morning, and the people on the platform watched
# it climb slowly into the hills before they went home".
PHONEMES = (
    "ðə tɹˈeɪn lˈɛft ðə stˈeɪʃən ˈɜːli ɪn ðə mˈɔːɹnɪŋ, ænd ðə pˈiːpəl ɔn ðə plˈætfɔːɹm "  # noqa: RUF001
    "wˈɑːtʃt ɪt klˈaɪm slˈoʊli ˈɪntʊ ðə hˈɪlz bɪfˈɔːɹ ðeɪ wˈɛnt hˈoʊm."  # noqa: RUF001
)
# The text's symbols, and each voice's tokens for them.
SYMBOLS = "".join(sorted(set(PHONEMES)))
# fmt: off
PIPER_TOKENS = (
    3, 8, 10, 14, 15, 17, 18, 19, 20, 21, 23, 24, 25, 26, 27, 28, 31, 32, 35, 38,
    39, 41, 44, 51, 54, 59, 61, 62, 74, 88, 96, 100, 120, 122,
)
KOKORO_TOKENS = (
    16, 3, 4, 43, 44, 46, 47, 48, 50, 51, 53, 54, 55, 56, 57, 58, 61, 62, 65, 68,
    72, 81, 112, 69, 76, 83, 86, 87, 102, 123, 131, 135, 156, 158,
)
# fmt: on
PROMPT_TOKENS = 16


def floats(random: np.random.Generator, *shape: int) -> NDArray[np.float32]:
    return random.standard_normal(shape, np.float32)


def shuffled(random: np.random.Generator, first: int, last: int) -> list[int]:
    return [int(size) for size in random.permutation(np.arange(first, last + 1))]


def sentence(random: np.random.Generator, length: int) -> Arrays:
    """Random words of BERT's vocabulary, between its marks for the start and the end."""
    ids = np.array([[101, *random.integers(2000, 29000, length - 2), 102]], np.int64)
    return {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "token_type_ids": np.zeros_like(ids),
    }


def sentences(seed: int = 0, shortest: int = 4, longest: int = 128) -> Stream:
    random = np.random.default_rng(seed)
    for length in shuffled(random, shortest, longest):
        yield sentence(random, length)


def decoding(
    random: np.random.Generator, layers: int, heads: int, prompt: int, longest: int
) -> Stream:
    """A prompt, and then a token a call. Tokens are random, so all runtimes meet the same ones."""
    names = [f"{layer}.{kind}" for layer in range(layers) for kind in ("key", "value")]
    spare = floats(random, 1, heads, longest, 64)
    past, outputs = 0, None
    for total in range(prompt, longest + 1):
        inputs: Arrays = {"input_ids": random.integers(1000, 40000, (1, total - past))}
        for name in names:
            cache = outputs[f"present.{name}"] if outputs else spare[:, :, :past].copy()
            inputs[f"past_key_values.{name}"] = cache
        outputs = yield inputs
        past = total


def extended(stream: Stream, more: Callable[[Arrays], Arrays]) -> Stream:
    """Add to each of a stream's inputs."""
    outputs = None
    with suppress(StopIteration):
        while True:
            inputs = stream.send(outputs)
            outputs = yield inputs | more(inputs)


def smollm2_tokens(seed: int = 0) -> Stream:
    def mask_and_positions(inputs: Arrays) -> Arrays:
        past = inputs["past_key_values.0.key"].shape[2]
        total = past + inputs["input_ids"].shape[1]
        return {
            "attention_mask": np.ones((1, total), np.int64),
            "position_ids": np.arange(past, total)[None],
        }

    random = np.random.default_rng(seed)
    tokens = decoding(random, layers=30, heads=3, prompt=PROMPT_TOKENS, longest=1024)
    return extended(tokens, mask_and_positions)


def whisper_tokens(seed: int = 0) -> Stream:
    random = np.random.default_rng(seed)
    names = [f"cross.{layer}.{kind}" for layer in range(4) for kind in ("key", "value")]
    audio = {name: floats(random, 1, 6, 1500, 64) for name in names}
    return extended(decoding(random, layers=4, heads=6, prompt=4, longest=448), lambda _: audio)


def spectrograms(seed: int = 0) -> Stream:
    """Whisper always takes 30 seconds."""
    random = np.random.default_rng(seed)
    while True:
        yield {"input_features": floats(random, 1, 80, 3000) / 2}


def pictures(seed: int = 0) -> Stream:
    """For the image classifiers, whose size is fixed."""
    random = np.random.default_rng(seed)
    while True:
        yield {"input": floats(random, 1, 3, 224, 224)}


def phrase(random: np.random.Generator, length: int, tokens: tuple[int, ...]) -> list[int]:
    start = int(random.integers(len(PHONEMES) - length))
    return [tokens[SYMBOLS.index(symbol)] for symbol in PHONEMES[start : start + length]]


def piper_phrases(seed: int = 0) -> Stream:
    """Piper takes a 0 after each token. Its two noise scales are 0, which makes it repeatable."""
    random = np.random.default_rng(seed)
    for length in shuffled(random, 10, 100):
        tokens = [1, *phrase(random, length, PIPER_TOKENS)]
        ids = [each for token in tokens for each in (token, 0)] + [2]
        yield {
            "input": np.array([ids], np.int64),
            "input_lengths": np.array([len(ids)], np.int64),
            "scales": np.array([0, 1, 0], np.float32),
        }


def kokoro_phrases(seed: int = 0) -> Stream:
    """Most random voices are far beyond full scale. This one is near the level of speech."""
    style = floats(np.random.default_rng(0), 1, 256) / 5
    random = np.random.default_rng(seed)
    for length in shuffled(random, 20, 45):
        ids = np.array([[0, *phrase(random, length, KOKORO_TOKENS), 0]], np.int64)
        yield {"input_ids": ids, "style": style, "speed": np.ones(1, np.float32)}


def scenes(seed: int = 0) -> Stream:
    """Images of new sizes, with coloured rectangles on a noisy ground."""
    random = np.random.default_rng(seed)
    for size in random.permutation(64 * 128):
        height, width = 320 + size // 128, 384 + size % 128
        image = np.full((3, height, width), random.uniform(0.3, 0.7, (3, 1, 1)))
        for _ in range(random.integers(20, 30)):
            top, left = random.integers([height, width])
            rows, columns = random.integers(20, 140, 2)
            image[:, top : top + rows, left : left + columns] = random.uniform(0.1, 0.9, (3, 1, 1))
        yield {"image": (image + random.uniform(-0.1, 0.1, image.shape)).astype(np.float32)}


# By the name of the file.
STREAMS: dict[str, Callable[[int], Stream]] = {
    "minilm": sentences,
    "minilm-int8": sentences,
    "minilm-optimised": sentences,
    "minilm-int4": sentences,
    "minilm-int4-qdq": sentences,
    "smollm2": smollm2_tokens,
    "piper": piper_phrases,
    "kokoro": kokoro_phrases,
    "kokoro-int8": kokoro_phrases,
    "ssdlite": scenes,
    "mask-rcnn": scenes,
    "whisper-encoder": spectrograms,
    "whisper-decoder": whisper_tokens,
    "vit": pictures,
}
