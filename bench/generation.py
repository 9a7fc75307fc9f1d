"""Time text generation beside ONNX Runtime GenAI and llama.cpp, and check its results."""

from __future__ import annotations

import json
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

import keirin as kr
import numpy as np
from generating import Decoder, GenAi, Keirin, LlamaCpp, Tokens, fill, load
from keirin.onnx.peers import onnxruntime
from model_options import machine_of, parse_options
from numpy.typing import NDArray
from page import markdown_table, publish, ratio_text
from turns import turns_of

ROOT = Path(__file__).resolve().parent.parent
MODELS = {"SmolLM2-135M": "smollm2-generator", "Llama 1B": "llama-1b-generator"}
PRECISIONS = {"4 bits": "int4", "f32": "fp32"}
SHORT, LONG = 128, 2048
STEPS = 8  # In each turn.
GREEDY_TOKENS = 64
SCORED_TOKENS = 1024
TOKENS = np.random.default_rng(0).integers(100, 40_000, LONG + STEPS + 1)
# The process's peak is counted from where it has imported NumPy, in which the inputs come.
MEMORY_SCRIPT = """
import sys, numpy, pathlib
peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
start = peak()
sys.path.append(sys.argv[4])
from generating import Keirin, fill, load
decoder = Keirin(load(pathlib.Path(sys.argv[1]), int(sys.argv[2])))
fill(decoder, numpy.arange(int(sys.argv[3])))
for token in range(8):
    decoder.feed(numpy.array([token]))
print(1024 * (peak() - start))
"""


def prompt_seconds(decoder: Decoder) -> float:
    """For each token."""
    decoder.truncate(0)
    start = time.perf_counter()
    decoder.feed(TOKENS[:SHORT])
    return (time.perf_counter() - start) / SHORT


def step_seconds(length: int) -> Callable[[Decoder], float]:
    def measure(decoder: Decoder) -> float:
        decoder.truncate(length)
        decoder.feed(TOKENS[length : length + 1])  # It wakes the threads.
        start = time.perf_counter()
        for at in range(length + 1, length + 1 + STEPS):
            decoder.feed(TOKENS[at : at + 1])
        return (time.perf_counter() - start) / STEPS

    return measure


def byte_seconds(memory: NDArray[np.uint32]) -> float:
    """The time to read a byte from memory, with a thread for each row."""
    with ThreadPoolExecutor(len(memory)) as pool:
        start = time.perf_counter()
        list(pool.map(np.max, memory))
        return (time.perf_counter() - start) / memory.nbytes


def needed_bytes(folder: Path, tokens: int) -> int:
    """The file's weights, and the cache of so many tokens in f32."""
    decoder = json.loads((folder / "genai_config.json").read_text())["model"]["decoder"]
    floats = (
        2 * decoder["num_hidden_layers"] * decoder["num_key_value_heads"] * decoder["head_size"]
    )
    return int((folder / "model.onnx.data").stat().st_size + 4 * floats * tokens)


def memory_ratio(folder: Path, threads: int, tokens: int) -> float:
    arguments = map(str, (folder, threads, tokens, ROOT / "bench"))
    peak = subprocess.check_output([sys.executable, "-c", MEMORY_SCRIPT, *arguments])
    return int(peak) / needed_bytes(folder, tokens + STEPS)


def speed_rows(folder: Path, threads: int, seconds: float) -> Iterator[list[str]]:
    """Yield the cells for the prompt, and for decoding after a short and a long one."""
    sides: list[Decoder] = [Keirin(load(folder, threads)), GenAi(folder, threads)]
    if folder.name == "int4":
        sides.append(LlamaCpp(folder.parent / "q4_0.gguf", threads))

    memory = np.ones((threads, 2**28 // threads), np.uint32)

    def cells_of(measure: Callable[[Decoder], float], token_bytes: int = 0) -> list[str]:
        timers = [partial(byte_seconds, memory), *(partial(measure, side) for side in sides)]
        turns = turns_of(timers, seconds)
        rates = [f"{1 / median(times):.1f}" for times in zip(*turns)][1:]
        ratio = median(min(peers) / ours for _, ours, *peers in turns)
        share = median(token_bytes * byte / ours for byte, ours, *_ in turns)
        return [*[*rates, ""][:3], ratio_text(ratio), f"{share:.0%}" if token_bytes else ""]

    for side in sides:
        fill(side, TOKENS[:SHORT])  # The first call packs the weights.
    yield [f"Prompt of {SHORT}", *cells_of(prompt_seconds), ""]
    for length in SHORT, LONG:
        for side in sides:
            fill(side, TOKENS[: length + 1])
        cells = cells_of(step_seconds(length), needed_bytes(folder, length))
        yield [
            f"Decoding after {length:,}",
            *cells,
            f"{memory_ratio(folder, threads, length):.2f}x",
        ]


def perplexity(logits: NDArray[np.float32], tokens: Tokens) -> float:
    scores = logits[:-1].astype(np.float64)
    losses = np.logaddexp.reduce(scores, axis=1) - scores[np.arange(len(scores)), tokens[1:]]
    return float(np.exp(losses.mean()))


def quality_text(folder: Path, threads: int) -> str:
    """Compare SmolLM2's results with those of `transformers` and of ONNX Runtime."""
    import torch
    import transformers
    from exports.generators import SMOLLM2

    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM2)
    prompt = tokenizer.encode("The three things that make matrix multiplication fast are")
    original = transformers.LlamaForCausalLM.from_pretrained(SMOLLM2, dtype=torch.float32)
    expected = original.generate(
        torch.tensor([prompt]), do_sample=False, max_new_tokens=GREEDY_TOKENS, eos_token_id=None
    )[0, len(prompt) :].tolist()
    decoder, tokens, greedy = Keirin(load(folder / "fp32", threads)), np.array(prompt), []
    for _ in range(GREEDY_TOKENS):
        tokens = decoder.feed(tokens).argmax(axis=1)
        greedy.append(int(tokens[0]))
    equal = sum(a == b for a, b in zip(greedy, expected, strict=True))

    text = np.array(tokenizer.encode((ROOT / "docs/concepts.md").read_text())[:SCORED_TOKENS])
    model = load(folder / "int4", threads)
    ours = perplexity(Keirin(model).feed(text, last_position=False), text)
    inputs = {"input_ids": text[None], "attention_mask": np.ones_like(text[None])}
    empty = np.zeros((1, original.config.num_key_value_heads, 0, original.config.head_dim), "f4")
    inputs |= {port.name: empty for port in model.inputs if port.name not in inputs}
    theirs = perplexity(onnxruntime(folder / "int4/model.onnx", threads)(inputs)["logits"][0], text)
    return (
        f"In f32, {equal} of {GREEDY_TOKENS} greedy tokens equal those of `transformers`. In 4 "
        f"bits, the perplexity of {len(text):,} tokens is {ours:.2f}, and ONNX Runtime's "
        f"{theirs:.2f} ({ours / theirs - 1:+.2%})."
    )


def main() -> None:
    """Measure, print the table, and write the page."""
    options = parse_options(__doc__, seconds=1.5)
    runtime = kr.Runtime(threads=options.threads, store="")
    rows = []
    for model, name in MODELS.items():
        for precision, part in PRECISIONS.items():
            if re.search(options.only, title := f"{model}, {precision}"):
                folder = options.folder / name / part
                rows += [
                    [title, *it] for it in speed_rows(folder, runtime.threads, options.seconds)
                ]
    headings = ("Model", "Tokens a second", "Keirin", "GenAI", "llama.cpp", "Ratio to the faster")
    parts = [markdown_table((*headings, "Share of the memory's speed", "Peak memory"), rows)]
    if re.search(options.only, "quality"):
        parts.append(quality_text(options.folder / MODELS["SmolLM2-135M"], runtime.threads))
    machine = machine_of(runtime)
    publish(machine, "text generation", "\n\n".join(parts), write=not options.only)


if __name__ == "__main__":
    main()
