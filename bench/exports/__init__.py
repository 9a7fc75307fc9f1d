"""Each public function of these files writes one ONNX file, or a folder for a generator."""
