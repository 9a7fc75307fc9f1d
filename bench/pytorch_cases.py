"""The PyTorch models that bench/pytorch.py times, with random weights."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import transformers
from torchvision import models

Inputs = dict[str, Any]


@dataclass(frozen=True)
class Case:
    """`inputs` takes a batch size, and for a text a length."""

    name: str
    make: Callable[[], Any]
    inputs: Callable[..., Inputs]

    def model(self) -> Any:
        """Return one with the same weights each time, none of them all 0 or all 1."""
        torch.manual_seed(0)
        model = self.make()
        for name, values in model.state_dict().items():
            if values.is_floating_point() and values.min() == values.max():
                values += torch.rand_like(values) * (0.5 if "running_var" in name else 0.05)
        return model


def images(batch: int, _: int = 0) -> Inputs:
    return {"x": torch.randn(batch, 3, 224, 224)}


def texts(batch: int, length: int = 128) -> Inputs:
    """All but the first are padded."""
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[1:, length * 3 // 4 :] = 0
    return {"input_ids": torch.randint(30000, (batch, length)), "attention_mask": mask}


def distilgpt2() -> Any:
    return transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=6))


def resnet18() -> Any:
    return models.resnet18().to(memory_format=torch.channels_last)


def channels_last_images(batch: int) -> Inputs:
    return {"x": images(batch)["x"].contiguous(memory_format=torch.channels_last)}


def small_bert(dropout: float) -> Any:
    config = transformers.BertConfig(
        num_hidden_layers=4,
        hidden_size=256,
        num_attention_heads=4,
        intermediate_size=1024,
        hidden_dropout_prob=dropout,
        attention_probs_dropout_prob=dropout,
    )
    return transformers.BertForSequenceClassification(config)


INFERENCE = (
    Case("ResNet-50", models.resnet50, images),
    Case("MobileNetV3", models.mobilenet_v3_large, images),
    Case("ConvNeXt-T", models.convnext_tiny, images),
    Case("ViT-B/16", models.vit_b_16, images),
    Case("BERT-base", lambda: transformers.BertModel(transformers.BertConfig()), texts),
    Case("DistilGPT2", distilgpt2, texts),
)


def training(dropout: float) -> tuple[Case, ...]:
    return (
        Case("Training ResNet-18", resnet18, channels_last_images),
        Case("Training a small BERT", partial(small_bert, dropout), texts),
    )


def main_output(outputs: Any) -> Any:
    """Return the logits, or the last hidden states."""
    return outputs if torch.is_tensor(outputs) else outputs[0]


def training_step(model: Any) -> Callable[[Inputs, Any], float]:
    """Return a function of a batch and its labels, which takes a step and returns the loss."""
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)

    def step(inputs: Inputs, labels: Any) -> float:
        optimiser.zero_grad()
        loss = torch.nn.functional.cross_entropy(main_output(model(**inputs)), labels)
        loss.backward()
        optimiser.step()
        return float(loss.detach())

    return step
