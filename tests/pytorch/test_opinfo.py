"""PyTorch's own samples of each operator, with their gradients, against eager PyTorch.

By default each operator gets two samples in f32. `make test-torch-all` sets KEIRIN_TEST_ALL for all
of them, and for a few in each other type.
"""

import functools
import os
import random
import re

import keirin as kr
import pytest
import torch
from comparing import assert_as_good, compiled, in_f64, tensors_in
from keirin.torch.explanation import recording
from torch.testing._internal.common_methods_invocations import op_db

ALL = bool(os.environ.get("KEIRIN_TEST_ALL"))

# Compiling takes most of the time, so samples share a graph.
BATCH = 16

VIEWS = """
    T bool byte chunk contiguous expand expand_as flatten float long movedim narrow permute reshape
    select slice split split.list_args split_with_sizes squeeze squeeze.multiple t transpose unbind
    unflatten unsafe_split unsqueeze view view_as
"""
FUNCTIONS = """
    __getitem__ __rdiv__ __rmod__ __rpow__ __rsub__ _native_batch_norm_legit _softmax_backward_data
    _unsafe_masked_index _unsafe_masked_index_put_accumulate abs acos acosh add addcdiv addcmul
    addmm addmm.decomposed addr all amax amin aminmax any arange argmax argmin asin asinh atan atan2
    atanh baddbmm bfloat16 bitwise_and bitwise_left_shift bitwise_not bitwise_or bitwise_right_shift
    bitwise_xor bmm cat ceil clamp clamp_max clamp_min clone constant_pad_nd cos cosh count_nonzero
    cumprod cumsum deg2rad div.floor_rounding div.no_rounding_mode div.trunc_rounding dot double
    einsum eq erf exp exp2 expm1 eye fill flip floor floor_divide fmod frac full full_like gather ge
    gt half heaviside index_add index_copy index_fill index_put index_select int isfinite isinf
    isnan isneginf isposinf le lerp linalg.vector_norm linspace log log10 log1p log2 log_softmax
    logaddexp logical_and logical_not logical_or logical_xor logit logsumexp lt masked_fill matmul
    max.binary max.reduction_no_dim max.reduction_with_dim maximum mean min.binary
    min.reduction_no_dim min.reduction_with_dim minimum mm mul mv nan_to_num nansum
    native_batch_norm native_dropout_backward native_layer_norm ne neg new_full new_ones new_zeros
    ones ones_like outer pow prod rad2deg reciprocal remainder repeat roll rot90 round rsqrt rsub
    scalar_tensor scatter scatter_add scatter_reduce.amax scatter_reduce.amin scatter_reduce.mean
    scatter_reduce.prod scatter_reduce.sum select_scatter sigmoid sign sin sinh slice_scatter
    softmax sort sqrt square stack std std_mean sub sum tan tanh topk
    torch.ops.aten._safe_softmax.default tril triu true_divide trunc var var_mean where xlogy zero_
    zeros zeros_like
"""
LAYERS = """
    adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d avg_pool1d avg_pool2d avg_pool3d
    batch_norm binary_cross_entropy binary_cross_entropy_with_logits celu channel_shuffle conv1d
    conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d cosine_similarity cross_entropy
    elu embedding gelu glu grid_sample group_norm hardshrink hardsigmoid hardswish hardtanh
    huber_loss instance_norm interpolate.bicubic interpolate.bilinear interpolate.linear
    interpolate.nearest interpolate.nearest-exact interpolate.trilinear kl_div l1_loss layer_norm
    leaky_relu linear logsigmoid max_pool1d max_pool2d max_pool3d mish mse_loss nll_loss normalize
    pad.constant pad.reflect pad.replicate pixel_shuffle pixel_unshuffle prelu relu relu6 rms_norm
    scaled_dot_product_attention selu silu smooth_l1_loss soft_margin_loss softplus softshrink
    threshold unfold
"""
INFOS = {".".join(filter(None, (op.name, op.variant_test_name))): op for op in op_db}
NAMES = (VIEWS + FUNCTIONS).split() + [f"nn.functional.{name}" for name in LAYERS.split()]
# OpInfo calls these through a wrapper that Dynamo cannot trace.
UNWRAPPED = {
    "nn.functional.scaled_dot_product_attention": torch.nn.functional.scaled_dot_product_attention
}
FLOATS = (torch.float32, torch.bfloat16)
TYPES = (*FLOATS, torch.int64, torch.uint8, torch.bool)
# Products, pools, resampling and linspace of integers are not claimed.
OF_FLOATS = re.compile(r"mm|matmul|einsum|linear|conv|pool|interpolate|linspace")
# All that may be left to PyTorch, by a part of the operator's name and of the reason.
LEFT = {
    "adaptive_avg_pool": "its windows differ in size",
    "conv_transpose": "a convolution over size|conv_weight_gradient: dy",  # Padded by a stride.
    "einsum": "no translation",  # Of a diagonal.
    "index_fill": "no translation|depends on data",  # Its gradient takes unique indices.
    "index_put|__getitem__": "by a mask|depends on data",
    "norm": "epsilon must be 0 or more",
    "pad": "it crops",
    "scatter_reduce.mean": "its mean leaves out",
}


def types_of(name):
    if name == "topk":  # Other types have ties, whose order PyTorch leaves open.
        return [torch.float32]
    return FLOATS if OF_FLOATS.search(name) else TYPES


def cases():
    for name in NAMES:
        types = [each for each in types_of(name) if each in INFOS[name].dtypes]
        for dtype in types if ALL else types[:1]:
            yield pytest.param(name, dtype, id=f"{name}-{str(dtype).removeprefix('torch.')}")


def samples_of(name, dtype):
    """Return the arguments and the keywords of each."""
    info = INFOS[name]
    has_gradient = info.supports_autograd and dtype in info.supported_backward_dtypes("cpu")
    samples = [
        ((each.input, *each.args), each.kwargs)
        for each in info.sample_inputs("cpu", dtype, requires_grad=has_gradient)
        if not each.kwargs.get("dropout_p") and not is_untraceable(name, each)
    ]
    # Few samples of an adaptive pool have windows of one size.
    takes_all = (ALL and dtype == torch.float32) or "adaptive" in name
    count = len(samples) if takes_all else 4 if ALL else 2
    return random.Random(name).sample(samples, min(count, len(samples)))


def is_untraceable(name, sample):
    """Dynamo does not capture a size that is the value of a tensor."""
    return name == "narrow" and torch.is_tensor(sample.args[1])


def with_gradients(function, arguments):
    """Return the outputs, and then the gradients of a weighted sum of them."""
    outputs = tensors_in(function(*arguments))
    inputs = [each for each in tensors_in(arguments) if each.requires_grad]
    ends = [each for each in outputs if each.requires_grad]
    if not inputs or not ends:
        return outputs
    numbers = torch.Generator().manual_seed(0)
    seeds = [
        (torch.randint(-8, 9, each.shape, generator=numbers) / 4).to(each.dtype) for each in ends
    ]
    gradients = torch.autograd.grad(ends, inputs, seeds, allow_unused=True, materialize_grads=True)
    return outputs + list(gradients)


def copies_of(arguments):
    """Some operators write to an argument, as a batch norm does to its statistics."""
    return torch.utils._pytree.tree_map_only(
        torch.Tensor, lambda each: each if each.requires_grad else each.clone(), arguments
    )


@pytest.mark.parametrize(("name", "dtype"), list(cases()))
def test_keirin_runs_the_samples_as_pytorch_does(name, dtype):
    operator = UNWRAPPED.get(name, INFOS[name].op)

    def function(*batch):
        results = [operator(*args, **kwargs) for args, kwargs in batch]
        # A view alone gives Keirin nothing to do.
        return results, [each.clone() for each in tensors_in(results) if name in VIEWS.split()]

    samples = samples_of(name, dtype)
    plans = 0
    for first in range(0, len(samples), BATCH):
        batch = samples[first : first + BATCH]
        torch.compiler.reset()
        expected = with_gradients(function, copies_of(batch))
        with recording() as explanation:
            got = with_gradients(compiled(function, dynamic=False), copies_of(batch))
        for _, reason in explanation.in_pytorch:
            assert any(re.search(key, name) and re.search(why, reason) for key, why in LEFT.items())
        steps = [step for profile in explanation.profiles for step in profile.steps]
        assert not [step for step in steps if kr.Note.reference in step.notes]
        exact = functools.cache(lambda batch=batch: with_gradients(function, in_f64(batch)))
        assert_as_good(got, expected, exact)
        plans += len(explanation.profiles)
    assert plans > 0


def test_overloads_that_the_samples_leave_out():
    def function(x, n):
        image = x.reshape(1, 3, 2, 2).contiguous(memory_format=torch.channels_last)
        filled = torch.empty_strided((3, 4), (1, 3)).fill_(x[0, 0]), x.new_empty(2).fill_(3)
        bits = n << 2, n >> 1, n << n % 3, n >> n % 3, n & 6, n | 6, n ^ 6
        arithmetic = n // 3, n % 3, 7 % n, 2**x, x.clamp_max(0.5), n.div(3, rounding_mode="trunc")
        scattered = n.scatter(0, torch.tensor([1, 1]), 2, reduce="multiply")
        pooled = torch.nn.functional.adaptive_avg_pool2d(image, 1)  # It goes through as_strided.
        return filled, bits, arithmetic, scattered, pooled

    arguments = torch.randn(3, 4, requires_grad=True), torch.tensor([-7, 5, 12, 1])
    with recording() as explanation:
        got = with_gradients(compiled(function), arguments)
    assert not explanation.in_pytorch
    torch.testing.assert_close(got, with_gradients(function, arguments))
