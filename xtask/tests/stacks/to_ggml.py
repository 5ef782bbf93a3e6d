#!/usr/bin/env python3
"""to_ggml.py MODEL_FOLDER OUT.bin: a Whisper model in whisper.cpp's format. Needs numpy and safetensors."""
import json
import struct
import sys
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

SIZES = """vocab_size max_source_positions d_model encoder_attention_heads encoder_layers
    max_target_positions d_model decoder_attention_heads decoder_layers num_mel_bins""".split()
# Applied in this order.
RENAMED = {
    "model.": "",
    "layers.": "blocks.",
    "embed_positions.weight": "positional_embedding",
    "embed_tokens": "token_embedding",
    "encoder.layer_norm": "encoder.ln_post",
    "decoder.layer_norm": "decoder.ln",
    "final_layer_norm": "mlp_ln",
    "_layer_norm": "_ln",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
}
HALF_FLOATS = 1


def read(name: str) -> Any:
    return json.loads(Path(sys.argv[1], name).read_text())


def numbers(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}i", *values)


# The vocabulary spells each unprintable byte as a character from 256 on.
unprintable = [*range(33), *range(127, 161), 173]
byte_of = {256 + index: byte for index, byte in enumerate(unprintable)}
vocabulary = read("vocab.json")
vocabulary.pop("<|endoftext|>", None)
filters = np.array(read("preprocessor_config.json")["mel_filters"], np.float32)
config = read("config.json")

with open(sys.argv[2], "wb") as out:
    out.write(b"lmgg" + numbers(*(config[size] for size in SIZES), HALF_FLOATS))
    out.write(numbers(*filters.shape) + filters.tobytes() + numbers(len(vocabulary)))
    for word in sorted(vocabulary, key=vocabulary.get):
        out.write(numbers(len(word)) + bytes(byte_of.get(ord(char), ord(char)) for char in word))
    for name, tensor in load_file(Path(sys.argv[1], "model.safetensors")).items():
        for old, new in RENAMED.items():
            name = name.replace(old, new)
        is_half = tensor.ndim > 1 and "positional" not in name
        if "conv" in name and tensor.ndim == 1:
            tensor = tensor[:, None]
        out.write(numbers(tensor.ndim, len(name), is_half, *reversed(tensor.shape)) + name.encode())
        out.write(tensor.astype(np.float16 if is_half else np.float32).tobytes())
