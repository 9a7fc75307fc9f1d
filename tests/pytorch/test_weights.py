"""Packed weights: a change is always seen, and each instance of a module has its own."""

import copy
import gc
import weakref

import keirin as kr
import pytest
import torch
from comparing import compiled
from keirin.torch.explanation import recording
from keirin.torch.weights import PATIENCE
from torch import nn
from torch.testing import assert_close

pytestmark = pytest.mark.usefixtures("without_gradients")


def network():
    return nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Flatten(), nn.Linear(288, 300))


def packs_weights(call, engine="conv"):
    """Whether the first step of a call on such an engine reads its weights as constants."""
    with recording() as explanation:
        call()
    (step, *_) = [each for each in explanation.profiles[0].steps if engine in each.tag]
    (w,) = [each for each in step.problem.operands if each.role == kr.Role.w]
    return w.access == kr.Access.constant


def through_data(model):
    model[3].weight.data.mul_(2)


def one_element_through_numpy(model):
    model[3].weight.detach().numpy()[-1, -1] += 100


def two_elements_swapped(model):
    weights = model[0].weight.detach().numpy().reshape(-1)
    weights[[0, 16]] = weights[[16, 0]]


def by_fused_adam(model):
    for each in model.parameters():
        each.grad = torch.ones_like(each)
    torch.optim.Adam(model.parameters(), lr=0.1, fused=True).step()


def in_a_buffer(model):
    model[1].running_mean.data += 1


def by_new_storage(model):
    old = model[0].weight.data
    model[0].weight.data = old.clone()
    old.zero_()
    model[3].bias.data = model[3].bias + 1


@pytest.mark.parametrize(
    "change",
    [
        through_data,
        one_element_through_numpy,
        two_elements_swapped,
        by_fused_adam,
        in_a_buffer,
        by_new_storage,
    ],
)
def test_a_changed_weight_is_seen_however_it_was_written(change):
    model, x = network().eval(), torch.randn(2, 3, 8, 8)
    fast = compiled(model)
    before = fast(x)
    assert packs_weights(lambda: fast(x))
    change(model)
    assert not torch.allclose(before, model(x))
    assert_close(fast(x), model(x))


def test_the_weights_of_pytorchs_fused_encoder_layer_are_packed():
    layer = compiled(nn.TransformerEncoderLayer(16, 4, 24, batch_first=True).eval())
    assert packs_weights(lambda: layer(torch.randn(2, 5, 16)), "matmul")


def test_weights_are_packed_again_once_they_stay_the_same():
    model, x = network().eval(), torch.randn(2, 3, 8, 8)
    fast = compiled(model)
    fast(x)
    for _ in range(2):
        model[0].weight.data *= 1.5
        assert not packs_weights(lambda: fast(x))
    for _ in range(PATIENCE):
        model[3].bias.data += 1  # One that keeps changing does not hold up the others.
        assert_close(fast(x), model(x))
    assert packs_weights(lambda: fast(x))
    model[3].bias.data += 1
    assert_close(fast(x), model(x))


@pytest.mark.parametrize("frozen", [False, True])
def test_instances_that_share_a_compiled_function_keep_their_own_weights(frozen):
    models, x = [network().eval() for _ in range(2)], torch.randn(2, 3, 8, 8)
    fast = compiled(lambda model, x: model(x), options={"frozen": frozen})
    fast(models[0], x)
    with torch.compiler.set_stance("fail_on_recompile"):
        for model in models * 2:
            assert_close(fast(model, x), model(x))
            assert packs_weights(lambda model=model: fast(model, x))


@pytest.mark.parametrize("frozen", [False, True])
def test_a_buffer_that_is_replaced_at_each_call_does_not_repack_the_weights(frozen):
    model, x = network().eval(), torch.randn(2, 3, 8, 8)
    fast = compiled(model, options={"frozen": frozen})
    packed = []
    for _ in range(PATIENCE + 3):
        model[1].running_mean = torch.randn(8)
        packed.append(packs_weights(lambda: assert_close(fast(x), model(x))))
    assert packed == [True] + [False] * PATIENCE + [True] * 2


def test_frozen_weights_follow_the_writes_of_compiled_code():
    model, x = network(), torch.randn(2, 3, 8, 8) + 3
    eager, fast = copy.deepcopy(model), compiled(model, options={"frozen": True})
    for training in (False, True, False):
        assert_close(fast.train(training)(x), eager.train(training)(x))


def test_a_module_that_is_dropped_frees_its_weights():
    first, x = network().eval(), torch.randn(2, 3, 8, 8)
    fast = compiled(lambda model, x: model(x))
    fast(first, x)
    second = copy.deepcopy(first)
    fast(second, x)
    storage = weakref.ref(second[3].weight.untyped_storage())
    del second
    gc.collect()
    assert storage() is None


def test_an_unknown_option_is_named():
    with pytest.raises(Exception, match="unknown option 'freeze'; the options are frozen, effort"):
        compiled(torch.relu, options={"freeze": True})(torch.ones(2))
