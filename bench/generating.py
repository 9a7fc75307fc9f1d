"""Three libraries' ways to feed tokens to a decoder, behind one interface."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Protocol

import keirin as kr
import keirin.onnx
import numpy as np
from numpy.typing import NDArray

Tokens = NDArray[np.int64]
# The most tokens in a call, which is llama.cpp's default too.
CHUNK = 512
CONTEXT = 2304


class Decoder(Protocol):
    def feed(self, tokens: Tokens) -> object:
        """Add tokens to the cache, and compute the logits of the last."""

    def truncate(self, length: int) -> None: ...


class Keirin:
    def __init__(self, model: kr.Model) -> None:
        self.model = model
        self.state = model.new_state()

    def feed(self, tokens: Tokens, last_position: bool = True) -> NDArray[np.float32]:
        mask = np.ones((1, self.state.length + len(tokens)), np.int64)
        inputs = {"input_ids": tokens[None], "attention_mask": mask}
        outputs = self.model(inputs, state=self.state, last_position=last_position)
        return np.asarray(outputs["logits"][0])

    def truncate(self, length: int) -> None:
        self.state.truncate(length)


def load(folder: Path, threads: int) -> kr.Model:
    return keirin.onnx.load(folder / "model.onnx", kr.Runtime(threads=threads, store=""))


class GenAi:
    """ONNX Runtime GenAI."""

    def __init__(self, folder: Path, threads: int) -> None:
        import onnxruntime_genai as genai

        config = genai.Config(str(folder))
        session = {"session_options": {"intra_op_num_threads": threads}}
        config.overlay(json.dumps({"model": {"decoder": session}}))
        self.model = genai.Model(config)
        parameters = genai.GeneratorParams(self.model)
        parameters.set_search_options(max_length=CONTEXT)
        self.generator = genai.Generator(self.model, parameters)

    def feed(self, tokens: Tokens) -> None:
        self.generator.append_tokens(tokens.astype(np.int32))

    def truncate(self, length: int) -> None:
        self.generator.rewind_to(length)


class LlamaCpp:
    """Through its C interface, with its default cache of f16."""

    def __init__(self, file: Path, threads: int) -> None:
        import llama_cpp

        self.library = llama_cpp
        llama_cpp._logger.set_verbose(False)
        llama_cpp.llama_backend_init()
        defaults = llama_cpp.llama_model_default_params()
        self.model = llama_cpp.llama_model_load_from_file(bytes(file), defaults)
        options = llama_cpp.llama_context_default_params()
        options.n_ctx, options.n_threads, options.n_threads_batch = CONTEXT, threads, threads
        self.context = llama_cpp.llama_init_from_model(self.model, options)

    def feed(self, tokens: Tokens) -> None:
        array = (self.library.llama_token * len(tokens))(*tokens)
        batch = self.library.llama_batch_get_one(array, len(tokens))
        if code := self.library.llama_decode(self.context, batch):
            raise RuntimeError(f"llama_decode gave {code}")

    def truncate(self, length: int) -> None:
        memory = self.library.llama_get_memory(self.context)
        self.library.llama_memory_seq_rm(memory, 0, length, -1)

    def __del__(self) -> None:
        self.library.llama_free(self.context)
        self.library.llama_model_free(self.model)


def fill(decoder: Decoder, tokens: Tokens) -> None:
    """Make these tokens the cache's contents."""
    decoder.truncate(0)
    for first in range(0, len(tokens), CHUNK):
        decoder.feed(tokens[first : first + CHUNK])
