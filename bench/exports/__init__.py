"""The functions that bench/export_models.py calls. Each writes one ONNX file."""
