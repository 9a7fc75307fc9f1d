"""ONNX Runtime's own operators for attention, against ONNX Runtime."""

import numpy as np
import pytest
from single_node import assert_refused, integers
from small_models import normal

HEADS, SIZE = 4, 16
WIDTH = HEADS * SIZE
ANGLES = np.outer(np.arange(40), 0.7 ** np.arange(SIZE // 2)).astype(np.float32)
TABLES = {"cos": np.cos(ANGLES), "sin": np.sin(ANGLES)}
# The batch, the new tokens and the past ones.
SIZES = [(1, 1, 4), (2, 7, 3), (3, 12, 9)]


def masks(batch, tokens, keys):
    """In each form. The first key is always shown."""
    ends = integers(np.int32, batch, low=2 if keys > 1 else 1, high=keys)
    grid = integers(np.int32, batch, tokens, keys, low=0, high=1)
    grid[..., 0] = 1
    return {
        "ends": ends,
        "bounds": np.concatenate([ends, ends // 2]),
        "row": grid[:, 0].copy(),
        "grid": grid,
        "scores": normal(1, HEADS, tokens, keys),
    }


@pytest.mark.parametrize(
    ("rest", "attributes"),
    [
        ("", {}),
        ("", {"unidirectional": 1, "scale": 0.1}),
        ("", {"qkv_hidden_sizes": [80, 80, 32]}),
        ("ends", {"mask_filter_value": -3.4e38}),
        ("bounds", {}),
        ("row", {"mask_filter_value": -2.0}),
        ("grid - scores", {}),
        ("row past", {"unidirectional": 1}),
    ],
)
def test_self_attention(check, rest, attributes):
    weights = {"w": normal(24, 3 * WIDTH) / 5, "bias": normal(3 * WIDTH)}
    has_past = "past" in rest
    feeds = [
        {"x": normal(batch, tokens, 24), "past": normal(2, batch, HEADS, past, SIZE)}
        | masks(batch, tokens, tokens + past * has_past)
        for batch, tokens, past in SIZES
    ]
    outputs = "y present" if has_past else "y"
    kind = "com.microsoft.Attention"
    check(kind, f"x w bias {rest}", outputs, weights, feeds, num_heads=HEADS, **attributes)


def test_quantized_attention(check):
    weights = {
        "w": integers(np.int8, 24, 3 * WIDTH, low=-63, high=63),
        "bias": normal(3 * WIDTH),
        "x_scale": np.float32(0.01),
        "w_scale": np.exp(normal(3 * WIDTH)) / 400,
        "x_zero": np.uint8(120),
        "w_zero": np.int8(3),
    }
    feeds = [{"x": integers(np.uint8, n, t, 24)} | masks(n, t, t) for n, t, _ in SIZES]
    inputs = "x w bias x_scale w_scale row x_zero w_zero"
    check("com.microsoft.QAttention", inputs, "y", weights, feeds, num_heads=HEADS)


@pytest.mark.parametrize(
    "inputs", ["q k v", "q k v bias ends", "q k v - grid scores", "q split_k split_v bias row"]
)
def test_cross_attention(check, inputs):
    feeds = [
        {
            "q": normal(batch, tokens, WIDTH),
            "k": normal(batch, keys, WIDTH, seed=1),
            "v": normal(batch, keys, WIDTH, seed=2),
            "split_k": normal(batch, HEADS, keys, SIZE),
            "split_v": normal(batch, HEADS, keys, SIZE, seed=1),
        }
        | masks(batch, tokens, keys)
        for batch, tokens, keys in SIZES
    ]
    weights = {"bias": normal(3 * WIDTH)}
    check("com.microsoft.MultiHeadAttention", inputs, "y", weights, feeds, num_heads=HEADS)


@pytest.mark.parametrize("inputs", ["q k v", "q k v - row"])
def test_unidirectional_attention_to_another_number_of_keys(check, inputs):
    feeds = [
        {"q": normal(2, tokens, WIDTH), "k": normal(2, keys, WIDTH, seed=1)}
        | {"v": normal(2, keys, WIDTH, seed=2)}
        | masks(2, tokens, keys)
        for tokens, keys in [(1, 3), (2, 4), (3, 7), (3, 3), (3, 2)]
    ]
    kind = "com.microsoft.MultiHeadAttention"
    check(kind, inputs, "y", {}, feeds, num_heads=HEADS, unidirectional=1)


@pytest.mark.parametrize("unidirectional", [0, 1])
def test_multi_head_attention_with_a_past(check, unidirectional):
    feeds = [
        {name: normal(batch, tokens, WIDTH, seed=ord(name)) for name in "qkv"}
        | {f"past_{name}": normal(batch, HEADS, past, SIZE, seed=ord(name)) for name in "kv"}
        for batch, tokens, past in [(2, 5, 0), *SIZES]
    ]
    check(
        "com.microsoft.MultiHeadAttention",
        "q k v bias - - past_k past_v",
        "y keys values",
        {"bias": normal(3 * WIDTH)},
        feeds,
        num_heads=HEADS,
        unidirectional=unidirectional,
    )


def decoder_step(tokens, pasts, capacity):
    """With a past length for each sequence. The rows of the cache beyond that are zeros."""
    batch, total = len(pasts), tokens + max(pasts)
    held = max(pasts) if capacity is None else capacity
    is_used = np.arange(held)[:, None] < np.reshape(pasts, (-1, 1, 1, 1))
    return {
        "q": normal(batch, tokens, WIDTH),
        "k": normal(batch, tokens, 2 * SIZE),
        "v": normal(batch, tokens, 2 * SIZE, seed=1),
        "qkv": normal(batch, tokens, WIDTH + 4 * SIZE),
        "past_k": normal(batch, 2, held, SIZE) * is_used,
        "past_v": normal(batch, 2, held, SIZE, seed=1) * is_used,
        "last": np.array(pasts, np.int32) + tokens - 1,
        "total": np.array(total, np.int32),
        "positions": np.tile(np.arange(tokens) + 2 * max(pasts), (batch, 1)),
        "scores": normal(batch, 1, tokens, total),
    }


@pytest.mark.parametrize("capacity", [None, 20])
@pytest.mark.parametrize(
    ("first", "rest", "attributes"),
    [
        ("q k v", "", {}),
        ("qkv - -", "cos sin", {"do_rotary": 1, "scale": 0.1}),
        ("q k v", "cos sin positions", {"do_rotary": 1, "rotary_interleaved": 1}),
        ("q k v", "", {"local_window_size": 3}),
        ("q k v", "- - - scores", {"softcap": 1.5}),
        ("q k v", "- - - scores sinks", {}),
        ("q k v", "", {"smooth_softmax": 1}),
    ],
)
def test_group_query_attention(check, capacity, first, rest, attributes):
    steps = [(6, [0, 0]), (1, [6, 6]), (1, [7, 3, 5]), (4, [8]), (1, [12])]
    check(
        "com.microsoft.GroupQueryAttention",
        f"{first} past_k past_v last total {rest}",
        "y keys values",
        TABLES | {"sinks": normal(HEADS)},
        [decoder_step(tokens, pasts, capacity) for tokens, pasts in steps],
        num_heads=HEADS,
        kv_num_heads=2,
        **attributes,
    )


@pytest.mark.parametrize(
    ("inputs", "attributes"),
    [
        ("x positions", {}),
        ("x start", {"interleaved": 1}),
        ("split positions", {}),
        ("wide positions", {"num_heads": 2, "rotary_embedding_dim": SIZE}),
    ],
)
def test_rotary_embedding(check, inputs, attributes):
    feeds = [
        {
            "x": normal(batch, tokens, WIDTH),
            "wide": normal(batch, tokens, 2 * 24),
            "split": normal(batch, HEADS, tokens, SIZE),
            "positions": integers(np.int64, batch, tokens, low=0, high=39),
            "start": np.array([past]),
        }
        for batch, tokens, past in SIZES
    ]
    check("com.microsoft.RotaryEmbedding", f"{inputs} cos sin", "y", TABLES, feeds, **attributes)


def test_what_is_not_implemented_is_named():
    feed = decoder_step(2, [0], None)
    kind, inputs = "com.microsoft.GroupQueryAttention", "q k v past_k past_v last total"
    heads = {"num_heads": HEADS, "kv_num_heads": 2}
    assert_refused("the input k_scale", kind, inputs + " - - - - - scores", feed, **heads)
    assert_refused("sliding_window_cache = 1", kind, inputs, feed, sliding_window_cache=1, **heads)
    assert_refused("k_quant_type", kind, inputs, feed, k_quant_type="PER_TENSOR", **heads)
