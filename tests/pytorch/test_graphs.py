"""What surrounds the operators: strides, aliases, writes, sizes, threads and the explanation."""

import logging
import re
import subprocess
import sys
from pathlib import Path

import keirin as kr
import pytest
import torch
from comparing import compiled, tensors_in
from keirin.torch import explain
from keirin.torch.call import OPERATORS, Operator
from keirin.torch.explanation import recording
from keirin.torch.group import Group
from torch import nn
from torch.nn import functional
from torch.testing import assert_close


def steps_of(explanation):
    return [step for profile in explanation.profiles for step in profile.steps]


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_outputs_have_pytorchs_strides_and_aliases(layout):
    def function(x, w):
        y = functional.conv2d(x, w).relu()
        return y, y[:, 1:], x.transpose(0, 1), (x * 2).permute(3, 1, 0, 2) + 1, y.mean((2, 3), True)

    x, w = torch.randn(2, 3, 6, 5).contiguous(memory_format=layout), torch.randn(4, 3, 2, 2)
    got = compiled(function)(x, w)
    assert_close(got, function(x, w), check_stride=True)
    assert got[1].untyped_storage().data_ptr() == got[0].data_ptr()
    assert got[2].data_ptr() == x.data_ptr()


def test_inputs_may_have_gaps_offsets_and_repeats():
    x, y = torch.randn(9, 12)[1:, 2::3], torch.randn(4).expand(8, 4)
    assert_close(compiled(lambda x, y: x @ y.T)(x, y), x @ y.T)


@pytest.mark.parametrize("by_index", [False, True])
def test_a_write_to_a_cache_copies_nothing_else(by_index):
    def function(cache, key, position):
        if by_index:
            cache.index_copy_(2, torch.arange(1) + position, key * 2)
        else:
            cache[:, :, position : position + 1] = key * 2
        return cache.sum(-1)

    ours, theirs = torch.zeros(1, 2, 16, 8), torch.zeros(1, 2, 16, 8)
    fast = compiled(function, dynamic=True)
    for position in (2, 3, 9):
        key = torch.randn(1, 2, 1, 8)
        with recording() as explanation:
            assert_close(fast(ours, key, position), function(theirs, key, position))
        assert_close(ours, theirs)
        assert not explanation.in_pytorch
        writers = [
            step.problem
            for step in steps_of(explanation)
            for each in step.problem.operands
            if each.role == kr.Role.result and each.spec.dims == ours.shape
        ]
        assert [
            kr.Access.overwritten in [it.access for it in each.operands] for each in writers
        ] == [True]


def test_a_write_waits_for_pytorch_to_read_the_old_values():
    def function(x, y):
        late = torch.lgamma(torch.lgamma(y).exp()) + x.diagonal()
        x.add_(1)
        return late

    x, y = torch.rand(3, 3), torch.rand(3) + 1
    expected_x = x.clone()
    assert_close(compiled(function)(x, y), function(expected_x, y))
    assert_close(x, expected_x)


def test_new_sizes_need_no_new_graph(monkeypatch):
    def function(x, extra):
        rows = x.shape[0] * x.shape[1]
        return (x.reshape(rows, 2, -1)[1:].softmax(-1) * rows + torch.arange(extra).sum()).mean(0)

    traces = []
    trace = Group.trace
    monkeypatch.setattr(Group, "trace", lambda *given: traces.append(1) or trace(*given))
    fast = compiled(function, dynamic=True)
    for size in range(3, 10):
        x = torch.randn(size, size + 7, 24)
        assert_close(fast(x, size + 20), function(x, size + 20))
    assert len(traces) <= 2


@pytest.mark.parametrize(
    "function",
    [
        lambda x: functional.adaptive_avg_pool2d(x, 2),
        lambda x: functional.pad(x, (0, 10 - x.shape[-1], 0, 0), mode="replicate"),
    ],
)
def test_later_sizes_that_keirin_refuses_go_to_pytorch(function):
    fast = compiled(function, dynamic=True)
    for side, is_left in ((8, False), (13, True), (6, False)):
        x = torch.randn(2, 3, side, side, requires_grad=True)
        with recording() as explanation:
            got = fast(x)
            assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in (got, function(x))))
        assert_close(got, function(x))
        assert bool(explanation.in_pytorch) == is_left


def test_numbers_beyond_an_integer_type_act_as_in_pytorch():
    def function(x):
        clamped = x.clamp(-5, 100), x.clamp(max=256), x.int().clamp(0, sys.maxsize)
        return clamped, x == -1, x < 300, functional.pad(x, (1, 1), value=1.7)

    x = torch.tensor([0, 50, 255], dtype=torch.uint8)
    assert_close(compiled(function)(x), function(x))


def test_evenly_spaced_integers_are_pytorchs():
    def function():
        return [
            torch.linspace(start, end, 50, dtype=torch.uint8)
            for start, end in ((0, 7), (7, 0), (0, 49))
        ]

    assert_close(compiled(function)(), function())


def test_a_gradient_may_be_negated_or_zero_by_a_flag():
    x, fast = torch.ones(3, requires_grad=True), compiled(lambda x: x * 2)
    assert torch.autograd.grad(fast(x), x, torch._neg_view(torch.ones(3)))[0].tolist() == [-2] * 3
    assert torch.autograd.grad(fast(x).sgn().sum(), x)[0].tolist() == [0] * 3


def test_an_offset_counts_from_the_start_of_an_inputs_storage():
    whole, fast = torch.arange(8.0), compiled(lambda x: x.as_strided((2, 2), (2, 1), 0) * 2)
    for part in whole.split(4):
        assert fast(part).tolist() == [[0, 2], [4, 6]]


def test_a_jagged_tensor_gives_pytorchs_result():
    x = torch.nested.nested_tensor([torch.rand(2, 3), torch.rand(4, 3)], layout=torch.jagged)
    assert_close(compiled(lambda x: (x * 2).sin())(x).values(), (x * 2).sin().values())


def test_a_size_that_depends_on_data_is_left_to_pytorch():
    def function(x):
        return (x * 2)[x > 0].exp().sum() + x.tanh()

    x = torch.randn(20)
    with recording() as explanation:
        assert_close(compiled(function)(x), function(x))
    assert ("aten.exp.default", "a size or a number depends on data") in explanation.in_pytorch
    assert "aten.tanh.default" in explanation.in_keirin


def test_pytorch_gets_a_saved_image_as_it_expects_it():
    def function(x, w):
        return (
            functional.conv2d(x, w).relu().flatten(1).lgamma() + functional.conv2d(x, w).erf().sum()
        )

    x, w = torch.rand(2, 3, 5, 5, requires_grad=True), torch.rand(4, 3, 2, 2, requires_grad=True)
    got, expected = (
        torch.autograd.grad(each(x, w).sum(), (x, w)) for each in (compiled(function), function)
    )
    assert_close(got, expected, rtol=1e-4, atol=1e-4, check_stride=True)


def test_explain_says_what_is_left_and_why(caplog):
    model = nn.Sequential(nn.Linear(4, 14), nn.Unflatten(1, (2, 7)), nn.AdaptiveAvgPool1d(3))
    with caplog.at_level(logging.WARNING, "keirin.torch"):
        explanation = explain(model, torch.randn(5, 4))
    assert "PyTorch will run aten._adaptive_avg_pool2d.default" in caplog.text
    assert explanation.graphs == ["forward", "backward"]
    assert "1 of aten._adaptive_avg_pool2d.default: its windows differ in size" in str(explanation)
    assert explanation.in_keirin["aten.addmm.default"] == 1
    assert model[0].weight.grad is None


def test_explain_may_be_called_more_often_than_dynamo_recompiles():
    def function(x):
        return x.exp()

    for _ in range(torch._dynamo.config.recompile_limit + 1):
        assert explain(function, torch.ones(3)).profiles


def test_explain_names_a_graph_break():
    explanation = explain(lambda x: x.exp() if x.sum() > 0 else x, torch.ones(3))
    assert len(explanation.graph_breaks) == 1


def test_a_fault_in_a_translator_is_raised(monkeypatch):
    monkeypatch.setitem(OPERATORS, "aten.exp.default", Operator(lambda call, x: 1 / 0))
    with pytest.raises(Exception, match="ZeroDivisionError"):
        compiled(torch.exp)(torch.ones(3))


@pytest.mark.parametrize("index", [-1, 5])
def test_an_embedding_refuses_what_pytorch_does(index):
    with pytest.raises(kr.Error, match="index"):
        compiled(nn.Embedding(5, 4))(torch.tensor([0, index]))


def test_dropout_keeps_its_share_and_follows_the_seed():
    def function(x):
        return functional.dropout(x, 0.25), functional.dropout(x, 0.25)

    x = torch.ones(200, 500, requires_grad=True)
    fast = compiled(function)
    torch.manual_seed(1)
    with recording() as explanation:
        first, second = fast(x)
        first.sum().backward()
    assert not explanation.in_pytorch
    assert_close(first.unique(), torch.tensor([0, 1 / 0.75]))
    assert abs(first.count_nonzero() / x.numel() - 0.75) < 0.006
    assert abs((first * second).count_nonzero() / x.numel() - 0.75**2) < 0.007
    assert_close(x.grad, first.detach())
    assert not torch.equal(fast(x)[0], first)
    torch.manual_seed(1)
    assert torch.equal(fast(x)[0], first)


def test_random_numbers_have_their_moments():
    def function(x):
        drawn = torch.rand(x.shape), torch.rand_like(x), torch.randn(x.shape), torch.randn_like(x)
        return (*drawn, torch.empty_like(x).bernoulli_(0.2))

    with recording() as explanation:
        drawn = compiled(function)(torch.empty(100_000))
    assert not explanation.in_pytorch
    moments = [[each.mean(), each.var()] for each in drawn]
    expected = [[0.5, 1 / 12]] * 2 + [[0, 1]] * 2 + [[0.2, 0.16]]
    assert_close(torch.tensor(moments), torch.tensor(expected), rtol=0, atol=0.02)


def test_checkpointing_draws_the_same_dropout_twice():
    def function(x):
        return torch.utils.checkpoint.checkpoint(
            lambda x: functional.dropout(x.sin()).square(), x, use_reentrant=False
        )

    x = torch.rand(1000).add(0.1).requires_grad_()
    y = compiled(function)(x)
    y.sum().backward()
    assert torch.equal(y == 0, x.grad == 0)


def test_it_runs_on_pytorchs_threads_and_follows_their_number():
    x = torch.randn(400, 400)
    fast = compiled(lambda x: x @ x)
    for threads in (3, 1, 2):
        torch.set_num_threads(threads)
        expected = x @ x + torch.ones(400, 400).exp() * 0
        before = set(Path("/proc/self/task").iterdir())
        with recording() as explanation:
            assert_close(fast(x), expected, rtol=1e-4, atol=1e-4)
        assert [step.threads for step in steps_of(explanation)] == [threads]
        assert set(Path("/proc/self/task").iterdir()) <= before


def test_the_package_imports_without_pytorch():
    program = "import sys, keirin; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_compiled_optimiser_takes_eagers_steps():
    models = [nn.Linear(6, 5) for _ in range(2)]
    models[1].load_state_dict(models[0].state_dict())
    optimisers = [torch.optim.AdamW(model.parameters(), lr=0.1) for model in models]
    steps = [compiled(optimisers[0].step, fullgraph=False), optimisers[1].step]
    with recording() as explanation:
        for x in torch.randn(3, 4, 6):
            for model, step in zip(models, steps, strict=True):
                model.zero_grad()
                model(x).square().sum().backward()
                step()
    assert explanation.profiles
    assert not explanation.in_pytorch
    assert_close(*(tensors_in(model.state_dict()) for model in models))


def test_the_samples_of_the_docs_run():
    page = Path(__file__).parents[2] / "docs" / "pytorch.md"
    blocks = re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    variables = {"__name__": "samples"}
    exec("".join(blocks), variables)
    assert "1 of aten.lgamma.default: there is no translation" in str(variables["report"])
