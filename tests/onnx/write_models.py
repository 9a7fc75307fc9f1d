"""Write the small models that the importer's C++ tests run, and that its fuzzer starts from."""

from pathlib import Path

import numpy as np
import onnx

HEADER = '<ir_version: 10, opset_import: ["": 18, "local": 1]>'
MODELS = {
    "image": """g (float[n, 1, 3, 3] x) => (float[n, 2] y)
        <float[2, 1, 2, 2] w = {1, 1, 1, 1, -1, 0, 0, 1}, int64[2] shape = {-1, 2}> {
        c = Conv<pads = [1, 1, 0, 0]>(x, w)
        p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(c)
        y = Reshape(p, shape) }""",
    "selection": """g (float[n] x) => (float[?] y) <float limit = {2}> {
        large = Greater(x, limit)
        at = NonZero(large)
        places = Transpose(at)
        y = GatherND(x, places) }""",
    "branches": """g (float[n] x) => (float[?] y) <float limit = {7}> {
        total = ReduceSum(x)
        large = Greater(total, limit)
        y = If(large) <then_branch = a () => (float[] p) { m = Less(x, total) p = Compress(x, m) },
                       else_branch = b () => (float[] q) { q = local.Twice<alpha = 0.5>(x) }> }
        <domain: "local", opset_import: ["": 18]>
        Twice<alpha>(u) => (v) { t = Add(u, u) v = LeakyRelu<alpha: float = @alpha>(t) }""",
    "loop": """g (float[n] x) => (float[?] y, int64[?] trips) {
        parts = SplitToSequence(x)
        count = SequenceLength(parts)
        none = SequenceEmpty()
        all, trips = Loop(count, , none) <body = b (int64 i, bool go, seq(float[]) old)
                                                => (bool go, seq(float[]) new, int64 i) {
            part = SequenceAt(parts, i)
            copies = Tile(part, two)
            two = Constant<value_ints = [2]>()
            new = SequenceInsert(old, copies) }>
        y = ConcatFromSequence<axis = 0>(all) }""",
    "scan": """g (float[n, 2] x) => (float[2, n] y) <float[2] zeros = {0, 0}> {
        last, y = Scan(zeros, x) <num_scan_inputs = 1, scan_output_axes = [1],
            body = b (float[2] s, float[2] row) => (float[2] t, float[2] t) {
                t = Add(s, row) }> }""",
    "weights": """g (float[2] x) => (float[2] y) <float scale = {0.5}> {
        w = DequantizeLinear(raw, scale)
        p = MatMul(x, w)
        y = Add(p, sparse) }""",
    "bad_cycle": "g (float[2] x) => (float[2] y) { y = Add(x, z) z = Neg(y) }",
}

if __name__ == "__main__":
    for name, text in MODELS.items():
        model = onnx.parser.parse_model(HEADER + text)
        if name == "weights":
            tensor_of = onnx.numpy_helper.from_array
            model.graph.initializer.append(tensor_of(np.int8([[2, 4], [-6, 8]]), "raw"))
            parts = tensor_of(np.float32([10]), "sparse"), tensor_of(np.int64([1]))
            model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(*parts, [2]))
        (Path(__file__).parents[1] / "fuzz/inputs/onnx" / name).write_bytes(
            model.SerializeToString()
        )
