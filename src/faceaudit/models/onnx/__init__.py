"""Read and run ONNX models."""
