"""Embeds a sentence on the GPU and on the CPU, and fails if the two differ."""
import numpy
import onnxruntime

words = {"input_ids": [101, 7592, 2088, 102], "attention_mask": [1] * 4, "token_type_ids": [0] * 4}
inputs = {name: numpy.array([values], dtype=numpy.int64) for name, values in words.items()}
on_gpu, on_cpu = (
    onnxruntime.InferenceSession("/model.onnx", providers=[provider]).run(None, inputs)[0]
    for provider in ("CUDAExecutionProvider", "CPUExecutionProvider")
)
difference = abs(on_gpu - on_cpu).max()
print(f"largest difference: {difference:.1e}")
assert difference < 1e-4
