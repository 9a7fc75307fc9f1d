"""MiniLM, as published and after ONNX Runtime's tools."""

from pathlib import Path

import onnx
from onnxruntime.quantization import QuantFormat
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.optimizer import optimize_model

from .writing import download

MINILM = "Xenova/all-MiniLM-L6-v2"


def minilm(path: Path) -> None:
    download(MINILM, "onnx/model.onnx", path)


def minilm_int8(path: Path) -> None:
    download(MINILM, "onnx/model_quantized.onnx", path)


def minilm_optimised(path: Path) -> None:
    source = str(path.with_stem("minilm"))
    optimize_model(source, "bert", num_heads=12, hidden_size=384).save_model_to_file(str(path))


def quantise_to_4_bits(path: Path, quant_format: QuantFormat, operators: tuple[str, ...]) -> None:
    # 4-bit types need opset 21. The quantiser would change the number and not the nodes.
    model = onnx.version_converter.convert_version(onnx.load(path.with_stem("minilm")), 21)
    quantiser = MatMulNBitsQuantizer(
        model,
        block_size=32,
        quant_format=quant_format,
        op_types_to_quantize=operators,
    )
    quantiser.process()
    quantiser.model.save_model_to_file(str(path))


def minilm_int4(path: Path) -> None:
    quantise_to_4_bits(path, QuantFormat.QOperator, ("MatMul", "Gather"))


def minilm_int4_qdq(path: Path) -> None:
    # The quantiser has no QDQ form of Gather.
    quantise_to_4_bits(path, QuantFormat.QDQ, ("MatMul",))
