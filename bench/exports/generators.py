"""Decoders as ONNX Runtime GenAI's builder and llama.cpp store them. The large one is random."""

import subprocess
import sys
import tempfile
from pathlib import Path

import gguf
import torch
import transformers

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


def build(checkpoint: str, precision: str, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-e", "cpu"]
        command += ["-p", precision, "-i", checkpoint, "-o", str(folder), "-c", cache]
        subprocess.run([*command, "--extra_options", "hf_token=false"], check=True)


def write_gguf(model: transformers.LlamaForCausalLM, path: Path) -> None:
    """Every matrix is Q4_0. The file is only timed, so it has no vocabulary."""
    config = model.config
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    kinds = gguf.GGMLQuantizationType
    for name, weight in model.named_parameters():
        kind = kinds.Q4_0 if weight.ndim == 2 else kinds.F32
        values = gguf.quantize(weight.detach().float().numpy(), kind)
        writer.add_tensor(f"{names[name.removesuffix('.weight')]}.weight", values, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_all(model: transformers.LlamaForCausalLM, folder: Path) -> None:
    """Write the folders `int4` and `fp32`, and the file `q4_0.gguf`."""
    unfinished = folder.with_suffix(".unfinished")
    with tempfile.TemporaryDirectory() as checkpoint:
        model.save_pretrained(checkpoint)
        transformers.AutoTokenizer.from_pretrained(SMOLLM2).save_pretrained(checkpoint)
        for precision in "int4", "fp32":
            build(checkpoint, precision, unfinished / precision)
    write_gguf(model, unfinished / "q4_0.gguf")
    unfinished.rename(folder)


def smollm2_generator(folder: Path) -> None:
    write_all(transformers.LlamaForCausalLM.from_pretrained(SMOLLM2), folder)


def llama_1b_generator(folder: Path) -> None:
    """The layers of Llama 3.2 1B, with SmolLM2's vocabulary. Like most checkpoints, it is bf16."""
    config = transformers.LlamaConfig(
        vocab_size=49152,
        hidden_size=2048,
        intermediate_size=8192,
        num_hidden_layers=16,
        num_attention_heads=32,
        num_key_value_heads=8,
        max_position_embeddings=8192,
        tie_word_embeddings=True,
    )
    write_all(transformers.LlamaForCausalLM(config).to(torch.bfloat16), folder)
