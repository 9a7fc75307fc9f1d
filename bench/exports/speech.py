"""Speech synthesis as published, and Whisper as an encoder and a decoder with a cache."""

from pathlib import Path

import onnx
import torch
import transformers
from torch import nn

from .decoders import cache_names, cache_of, tensors_of
from .writing import download, export_named

KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"


def piper(path: Path) -> None:
    download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx", path)


def kokoro(path: Path) -> None:
    download(KOKORO, "onnx/model.onnx", path)


def kokoro_int8(path: Path) -> None:
    download(KOKORO, "onnx/model_quantized.onnx", path)


def without_phase(path: Path) -> None:
    """Copy a Kokoro, with zeros for the phase of its source's spectrogram.

    That phase is arbitrary where the magnitude is near 0, so that rounding errors change the audio
    by several decibels. Without it, two runtimes' results can be compared.
    """
    model = onnx.load(path.with_stem(path.stem.removesuffix("-phaseless")))
    nodes = model.graph.node
    position = [node.name for node in nodes].index("/decoder/decoder/generator/Concat_3")
    phase = nodes[position].input[1]
    nodes[position].input[1] = "zero_phase"
    nodes.insert(position, onnx.helper.make_node("Sub", [phase, phase], ["zero_phase"]))
    onnx.save(model, path)


def kokoro_phaseless(path: Path) -> None:
    without_phase(path)


def kokoro_int8_phaseless(path: Path) -> None:
    without_phase(path)


class Whisper(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        name = "openai/whisper-tiny"
        self.whisper = transformers.WhisperForConditionalGeneration.from_pretrained(name)
        self.layers = self.whisper.config.decoder_layers
        self.heads = self.whisper.config.decoder_attention_heads


class WhisperEncoder(Whisper):
    """Returns the audio's states, and the keys and values of them that the decoder attends to."""

    def forward(self, features: torch.Tensor) -> tuple[torch.Tensor, ...]:
        states = self.whisper.model.encoder(features).last_hidden_state
        return states, *(
            project(states).unflatten(2, (self.heads, -1)).transpose(1, 2)
            for layer in self.whisper.model.decoder.layers
            for project in (layer.encoder_attn.k_proj, layer.encoder_attn.v_proj)
        )


class WhisperDecoder(Whisper):
    """Takes tokens, its own cache, and then the encoder's keys and values."""

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        ids, *tensors = inputs
        own, cross = cache_of(tensors[: 2 * self.layers]), cache_of(tensors[2 * self.layers :])
        # These only switch cross-attention on, since its keys and values are in the cache.
        states = torch.zeros(1, 1, self.whisper.config.d_model)
        result = self.whisper.model.decoder(
            ids,
            encoder_hidden_states=states,
            past_key_values=transformers.EncoderDecoderCache(own, cross),
        )
        return self.whisper.proj_out(result.last_hidden_state), *tensors_of(own)


def whisper_encoder(path: Path) -> None:
    model = WhisperEncoder()
    outputs = ["last_hidden_state", *cache_names("cross", model.layers)]
    export_named(
        model, {"input_features": torch.randn(2, 80, 3000)}, outputs, ({0: "batch"},), path
    )


def whisper_decoder(path: Path) -> None:
    model = WhisperDecoder()
    inputs = {"input_ids": torch.randint(1000, (2, 3))}
    axes = [{0: "batch", 1: "sequence"}]
    for name in cache_names("past_key_values", model.layers):
        inputs[name] = torch.randn(2, model.heads, 5, 64)
        axes.append({0: "batch", 2: "past"})
    for name in cache_names("cross", model.layers):
        inputs[name] = torch.randn(2, model.heads, 1500, 64)
        axes.append({0: "batch"})
    outputs = ["logits", *cache_names("present", model.layers)]
    export_named(model, inputs, outputs, (tuple(axes),), path)
