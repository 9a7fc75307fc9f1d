"""Two small decoders with a cache: as ONNX Runtime GenAI builds one, and as PyTorch exports one."""

import numpy as np
from single_node import integers
from small_models import model_of, normal

WORDS, HEADS, SHARED, SIZE, LAYERS = 2100, 4, 2, 16, 2
WIDTH = HEADS * SIZE
CACHES = [f"{layer}.{kind}" for layer in range(LAYERS) for kind in ("key", "value")]


class Writer:
    def __init__(self, bits):
        self.bits, self.lines, self.weights = bits, [], {}

    def add(self, text, **weights):
        self.lines.append(text)
        self.weights |= weights

    def table(self, name, rows, depth):
        seed = len(self.weights)
        if not self.bits:
            return self.add("", **{name: normal(rows, depth, seed=seed) / depth**0.5})
        codes = integers(np.uint8, rows, depth // 32, 4 * self.bits, seed=seed)
        scales = normal(rows, depth // 32, seed=seed) * (3 / 2**self.bits / depth**0.5)
        return self.add("", **{name: codes, f"{name}_scales": scales})

    def product(self, y, x, depth, columns, table=None):
        if table is None:
            self.table(table := f"{y}_w", columns, depth)
        elif not self.bits:
            return self.add(f"{y} = MatMul({x}, {table})")
        if not self.bits:
            return self.add(f"{y}_t = Transpose({table}) {y} = MatMul({x}, {y}_t)")
        sizes = f"K = {depth}, N = {columns}, bits = {self.bits}, block_size = 32"
        kind = f"com.microsoft.MatMulNBits<{sizes}, accuracy_level = 4>"
        return self.add(f"{y} = {kind}({x}, {table}, {table}_scales)")

    def embedding(self):
        self.table("table", WORDS, WIDTH)
        if not self.bits:
            self.weights["table"] = self.weights["table"].T  # As the builder stores it.
            return self.add("rows = Transpose(table) x0 = Gather(rows, input_ids)")
        kind = f"com.microsoft.GatherBlockQuantized<bits = {self.bits}, block_size = 32>"
        text = f"rows = Reshape(table, flat) x0 = {kind}(rows, input_ids, table_scales)"
        return self.add(text, flat=np.array([WORDS, -1]))

    def norm(self, y, x):
        self.add(f"{y} = SimplifiedLayerNormalization({x}, gain)", gain=np.ones(WIDTH, np.float32))

    def finish_layer(self, n):
        self.product(f"o{n}", f"a{n}", WIDTH, WIDTH)
        self.add(f"r{n} = Add(x{n}, o{n})")
        self.norm(f"m{n}", f"r{n}")
        self.product(f"gate{n}", f"m{n}", WIDTH, 2048)
        self.product(f"up{n}", f"m{n}", WIDTH, 2048)
        self.add(f"s{n} = Sigmoid(gate{n}) g{n} = Mul(gate{n}, s{n}) h{n} = Mul(g{n}, up{n})")
        self.product(f"down{n}", f"h{n}", 2048, WIDTH)
        self.add(f"x{n + 1} = Add(r{n}, down{n})")

    def model(self, head_size):
        self.norm("last", f"x{LAYERS}")
        self.product("logits", "last", WIDTH, WORDS, table="table")

        def ports(prefix, length):
            shape = f"float[batch, {SHARED}, {length}, {head_size}]"
            return ", ".join(f'{shape} "{prefix}.{name}"' for name in CACHES)

        inputs = "int64[batch, tokens] input_ids, int64[batch, total] attention_mask"
        outputs = f"float[batch, tokens, {WORDS}] logits, {ports('present', 'total')}"
        text = f"({inputs}, {ports('past_key_values', 'past')}) => ({outputs})"
        return model_of(f"{text} {{ {' '.join(self.lines)} }}", 21, **self.weights)


def names(prefix, layer):
    return [f'"{prefix}.{layer}.{kind}"' for kind in ("key", "value")]


def grouped(bits=0, extra=""):
    """With GroupQueryAttention, which takes prompts that are padded at their end. `extra` may add
    nodes."""
    writer = Writer(bits)
    writer.embedding()
    angles = np.outer(np.arange(400), 0.5 ** np.arange(SIZE // 2)).astype(np.float32)
    writer.add(
        f"""counts = ReduceSum<keepdims = 0>(attention_mask, second) less = Sub(counts, second)
        last_keys = Cast<to = 6>(less) shape = Shape(attention_mask) length = Gather(shape, one)
        total_length = Cast<to = 6>(length) {extra}""",
        second=np.array([1]),
        one=np.array(1),
        cos=np.cos(angles),
        sin=np.sin(angles),
    )
    kind = f"GroupQueryAttention<num_heads = {HEADS}, kv_num_heads = {SHARED}, do_rotary = 1>"
    for n in range(LAYERS):
        writer.norm(f"n{n}", f"x{n}")
        writer.product(f"qkv{n}", f"n{n}", WIDTH, (HEADS + 2 * SHARED) * SIZE)
        past, present = (", ".join(names(it, n)) for it in ("past_key_values", "present"))
        operands = f'qkv{n}, "", "", {past}, last_keys, total_length, cos, sin'
        writer.add(f"a{n}, {present} = com.microsoft.{kind}({operands})")
        writer.finish_layer(n)
    return writer.model("head_size")


def concatenating(bits=0):
    """With attention spelt out, which takes prompts that are padded at their start."""
    writer = Writer(bits)
    writer.embedding()
    writer.add(
        f"""held = Shape<start = 2, end = 3>({names("past_key_values", 0)[0]}) start = Squeeze(held)
        shape = Shape<start = 1>(attention_mask) end = Squeeze(shape)
        rows_ = Range(start, end, one) columns = Range(zero, end, one)
        column = Unsqueeze(rows_, second) causal = LessOrEqual(columns, column)
        flags = Cast<to = 9>(attention_mask) given = Unsqueeze(flags, middle)
        shown = And(causal, given) mask = Where(shown, nothing, lowest)""",
        zero=np.array(0),
        one=np.array(1),
        second=np.array([1]),
        middle=np.array([1, 2]),
        third=np.array([2]),
        nothing=np.float32(0),
        lowest=np.finfo(np.float32).min,
        by_heads=np.array([0, 0, -1, SIZE]),
        repeats=np.array([1, 1, HEADS // SHARED, 1, 1]),
        all_heads=np.array([0, HEADS, -1, SIZE]),
        merged=np.array([0, 0, WIDTH]),
        scale=np.float32(SIZE**-0.5),
    )
    for n in range(LAYERS):
        writer.norm(f"n{n}", f"x{n}")
        for part, heads in (f"q{n}", HEADS), (f"k{n}", SHARED), (f"v{n}", SHARED):
            writer.product(f"{part}a", f"n{n}", WIDTH, heads * SIZE)
            writer.add(f"{part}b = Reshape({part}a, by_heads)")
            writer.add(f"{part} = Transpose<perm = [0, 2, 1, 3]>({part}b)")
        caches = zip((f"k{n}", f"v{n}"), names("past_key_values", n), names("present", n))
        for part, past, present in caches:
            writer.add(
                f"""{present} = Concat<axis = 2>({past}, {part})
                {part}c = Unsqueeze({present}, third) {part}d = Expand({part}c, repeats)
                {part}e = Reshape({part}d, all_heads)"""
            )
        writer.add(
            f"""keys{n} = Transpose<perm = [0, 1, 3, 2]>(k{n}e) dots{n} = MatMul(q{n}, keys{n})
            scaled{n} = Mul(dots{n}, scale) scores{n} = Add(scaled{n}, mask)
            p{n} = Softmax(scores{n}) y{n} = MatMul(p{n}, v{n}e)
            t{n} = Transpose<perm = [0, 2, 1, 3]>(y{n}) a{n} = Reshape(t{n}, merged)"""
        )
        writer.finish_layer(n)
    return writer.model(SIZE)
