"""Whole networks of torchvision and Hugging Face, in inference and in training.

By default they are small. `make test-torch-all` runs those of the benchmark too.
"""

import copy
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import torch
import transformers
from comparing import compiled
from keirin.torch.explanation import recording
from pytorch_cases import INFERENCE, Case, main_output, texts, training, training_step
from torchvision import models

ROOT = Path(__file__).parents[2]
ALL = bool(os.environ.get("KEIRIN_TEST_ALL"))


def small_images(batch, _=0):
    return {"x": torch.randn(batch, 3, 32, 32)}


def tiny_resnet():
    """Of one block, and one that halves the image."""
    model = models.ResNet(models.resnet.BasicBlock, [1, 1, 1, 1])
    model.layer3 = model.layer4 = torch.nn.Identity()
    model.fc = torch.nn.Linear(128, 2)
    return model


def tiny_convnext():
    stages = [models.convnext.CNBlockConfig(8, 16, 1), models.convnext.CNBlockConfig(16, None, 1)]
    return models.ConvNeXt(stages)


def tiny_bert():
    sizes = {"hidden_size": 24, "intermediate_size": 40, "num_hidden_layers": 1}
    config = transformers.BertConfig(**sizes, hidden_dropout_prob=0, attention_probs_dropout_prob=0)
    return transformers.BertForSequenceClassification(config)


def tiny_gpt2():
    return transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=1, n_embd=24))


SMALL = (
    Case("a small ConvNeXt", tiny_convnext, small_images),
    Case("a small GPT-2", tiny_gpt2, texts),
)
TRAINED = (
    Case("a small ResNet", tiny_resnet, small_images),
    Case("a tiny BERT", tiny_bert, partial(texts, length=12)),
)


def cases(small, large):
    return pytest.mark.parametrize("case", small + large * ALL, ids=lambda case: case.name)


def distance(got, expected):
    return float((got - expected).double().norm() / expected.double().norm())


@cases(SMALL, INFERENCE)
@pytest.mark.parametrize("autocast", [False, True], ids=["f32", "bf16"])
@pytest.mark.usefixtures("without_gradients")
def test_a_network_runs_wholly_in_keirin_at_changing_sizes(case, autocast):
    model = case.model().eval()
    fast = compiled(model, dynamic=None if ALL else True)
    for sizes in [(1, 16)] * ALL + [(2, 23), (3, 9)]:
        inputs = case.inputs(*sizes)
        exact = main_output(model(**inputs))
        with recording() as explanation, torch.autocast("cpu", enabled=autocast):
            got, eager = (main_output(each(**inputs)) for each in (fast, model))
        assert not explanation.in_pytorch
        assert len(explanation.profiles) == 1
        assert (got.dtype, got.stride()) == (eager.dtype, eager.stride())
        assert distance(got, exact) < (1.5 * distance(eager, exact) if autocast else 1e-5)


@pytest.mark.parametrize(("norm_first", "activation"), [(False, "relu"), (True, "gelu")])
@pytest.mark.usefixtures("without_gradients")
def test_pytorchs_fused_encoder_layer_runs_in_keirin(norm_first, activation):
    options = {"activation": activation, "norm_first": norm_first, "batch_first": True}
    layer = torch.nn.TransformerEncoderLayer(16, 4, 24, **options).eval()
    for each in layer.parameters():
        each += torch.randn_like(each) / 8
    x = torch.randn(2, 5, 16)
    padding = {"src_key_padding_mask": torch.arange(5) >= torch.tensor([[5], [3]])}
    causal = {"src_mask": torch.ones(5, 5, dtype=torch.bool).triu(1)}
    for masks in ({}, padding, causal, padding | causal):
        with recording() as explanation:
            torch.testing.assert_close(compiled(layer)(x, **masks), layer(x, **masks))
        assert explanation.in_keirin["aten._transformer_encoder_layer_fwd.default"] == 1


def losses_of(model, batches):
    step = training_step(model)
    return torch.tensor([step(*batch) for batch in batches])


@cases(TRAINED, training(dropout=0))
def test_twenty_steps_give_eagers_losses(case):
    """Training amplifies rounding, so eager's own distance from a run in f64 is the measure."""
    model = case.model()
    eager, exact = copy.deepcopy(model), copy.deepcopy(model).double()
    batches = [(case.inputs(4), torch.randint(2, (4,))) for _ in range(20)]
    with recording() as explanation:
        got = losses_of(compiled(model), batches)
    assert not explanation.in_pytorch
    assert explanation.graphs == ["forward", "backward"] * 20
    expected = losses_of(eager, batches)
    widened = [({k: v.double() if k == "x" else v for k, v in x.items()}, y) for x, y in batches]
    truth = losses_of(exact, widened)
    assert (got - truth).abs().max() <= 1e-5 + 4 * (expected - truth).abs().max()
    for ours, theirs, best in zip(*(each.buffers() for each in (model, eager, exact)), strict=True):
        assert (ours - best).abs().max() <= 1e-5 + 4 * (theirs - best).abs().max()


# Runs a script, and fails unless Keirin did both passes of each step in this process.
WATCHED = """
import runpy, sys
from keirin.torch.explanation import recording
del sys.argv[0]
with recording() as explanation:
    runpy.run_path(sys.argv[0], run_name="__main__")
assert len(explanation.profiles) == 40 and not explanation.in_pytorch, explanation
"""


def test_two_processes_train_to_the_weights_of_one(tmp_path):
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo"}
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launcher += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    script = tmp_path / "watched.py"
    script.write_text(WATCHED)
    example = ROOT / "examples" / "train_distributed.py"
    runs = [
        subprocess.Popen([*command, script, example, tmp_path / name], env=environment)
        for command, name in ((launcher, "two.pt"), ([sys.executable], "one.pt"))
    ]
    assert [run.wait() for run in runs] == [0, 0]
    two, one = (torch.load(tmp_path / name) for name in ("two.pt", "one.pt"))
    torch.testing.assert_close(two, one)
    assert one["0.bias"].abs().min() > 0  # It starts at 0.
