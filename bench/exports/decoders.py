"""Language models."""

from collections.abc import Sequence
from pathlib import Path

import torch
import transformers
from torch import nn

from .writing import Logits, export, export_named


def cache_names(prefix: str, layers: int) -> list[str]:
    return [f"{prefix}.{layer}.{kind}" for layer in range(layers) for kind in ("key", "value")]


def cache_of(tensors: Sequence[torch.Tensor]) -> transformers.DynamicCache:
    """Make a cache of each layer's keys and then its values."""
    return transformers.DynamicCache(zip(tensors[::2], tensors[1::2]))


def tensors_of(cache: transformers.DynamicCache) -> list[torch.Tensor]:
    return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]


class Cached(Logits):
    """A language model that takes its cache, and returns it with the new tokens added."""

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        ids, mask, positions, *past = inputs
        result = self.model(
            ids, attention_mask=mask, position_ids=positions, past_key_values=cache_of(past)
        )
        return result.logits, *tensors_of(result.past_key_values)


def export_with_cache(model: nn.Module, path: Path) -> None:
    config = model.config
    inputs = {
        "input_ids": torch.randint(config.vocab_size, (2, 3)),
        "attention_mask": torch.ones(2, 8, dtype=torch.int64),
        "position_ids": torch.arange(5, 8).repeat(2, 1),
    }
    axes = [{0: "batch", 1: length} for length in ("sequence", "total", "sequence")]
    for name in cache_names("past_key_values", config.num_hidden_layers):
        inputs[name] = torch.randn(2, config.num_key_value_heads, 5, config.head_dim)
        axes.append({0: "batch", 2: "past"})
    outputs = ["logits", *cache_names("present", config.num_hidden_layers)]
    export_named(Cached(model), inputs, outputs, (tuple(axes),), path)


def distilgpt2(path: Path) -> None:
    model = transformers.GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2", use_cache=False)
    export(Logits(model), torch.randint(1000, (2, 16)), path, ("batch", "sequence"))


def smollm2(path: Path) -> None:
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model = transformers.LlamaForCausalLM.from_pretrained(name, dtype=torch.float32)
    export_with_cache(model, path)
