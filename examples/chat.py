"""Chat with a model from ONNX Runtime GenAI's builder: `python examples/chat.py FOLDER`."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

import keirin as kr
import numpy as np
from transformers import AutoTokenizer, TextStreamer

LONGEST_REPLY = 512
TEMPERATURE = 0.3
CHUNK = 512  # A long prompt goes in parts, which bounds the memory for its activations.

if len(sys.argv) != 2:
    sys.exit(__doc__)
model = kr.onnx.load(Path(sys.argv[1], "model.onnx"))
tokenizer = AutoTokenizer.from_pretrained(sys.argv[1])
state = model.new_state()
held: list[int] = []  # The tokens whose keys and values the state has.
random = np.random.default_rng()


def next_token(tokens: list[int]) -> int:
    """Add tokens to the state, and sample the one that follows them."""
    for first in range(0, len(tokens), CHUNK):
        part = tokens[first : first + CHUNK]
        mask = np.ones((1, len(held) + len(part)), np.int64)
        inputs = {"input_ids": np.array([part]), "attention_mask": mask}
        logits = model(inputs, state=state, last_position=True)["logits"][0, 0]
        held.extend(part)
    return int(np.argmax(logits / TEMPERATURE + random.gumbel(size=len(logits))))


def reply(prompt: list[int]) -> Iterator[int]:
    """Keep as much of the state as the prompt begins with, and go on from there."""
    shared = len(os.path.commonprefix([held, prompt[:-1]]))
    state.truncate(shared)
    del held[shared:]
    token = next_token(prompt[shared:])
    while token != tokenizer.eos_token_id and len(held) < len(prompt) + LONGEST_REPLY:
        yield token
        token = next_token([token])


messages = []
print("> ", end="", flush=True)
for line in sys.stdin:
    messages.append({"role": "user", "content": line.strip()})
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
    streamer = TextStreamer(tokenizer)
    for token in reply(prompt):
        streamer.put(np.array([token]))
    streamer.end()
    messages.append({"role": "assistant", "content": tokenizer.decode(held[len(prompt) :])})
    print("> ", end="", flush=True)
