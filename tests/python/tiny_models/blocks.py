"""Quantised tensors of random bytes, which reach every bit of a type's layout."""

import math

import gguf
import numpy as np

# Where a block keeps its f16 scales.
BLOCKS = {name: [0] for name in ("Q8_0", "Q4_0", "Q5_0", "IQ4_NL", "IQ4_XS", "IQ3_S", "IQ3_XXS")}
BLOCKS |= {name: [0] for name in ("IQ2_S", "IQ2_XS", "IQ2_XXS", "IQ1_S")}
BLOCKS |= {name: [0, 2] for name in ("Q4_1", "Q5_1", "Q4_K", "Q5_K")}
BLOCKS |= {"Q2_K": [80, 82], "Q3_K": [108], "Q6_K": [208], "TQ1_0": [52], "TQ2_0": [64]}
BLOCKS |= {"IQ1_M": [], "MXFP4": [], "NVFP4": []}


def set_scales(random, name, blocks, size):
    count = len(blocks)
    halves = np.float16(random.normal(0, size, (count, 2)))
    for i, place in enumerate(BLOCKS[name]):
        blocks[:, place : place + 2] = halves[:, i : i + 1].copy().view(np.uint8)
    if name == "IQ1_M":
        nibbles = halves[:, :1].view(np.uint16) >> [0, 4, 8, 12] & 15
        blocks[:, 49::2] = blocks[:, 49::2] & 15 | nibbles << 4
    elif name == "MXFP4":
        blocks[:, 0] = random.integers(-1, 1, count) + round(math.log2(size)) + 128
    elif name == "NVFP4":
        largest = 8 * max(round(math.log2(size)) + 8, 1)
        blocks[:, :4] = random.integers(largest - 8, largest + 8, (count, 4))


def draw_blocks(random, name, shape, deviation):
    """The stored bytes of a tensor whose weights have about this standard deviation."""
    kind = gguf.GGMLQuantizationType[name]
    elements, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = random.integers(256, size=(math.prod(shape) // elements, size), dtype=np.uint8)
    sample = blocks[:64].copy()
    set_scales(random, name, sample, 1)
    set_scales(random, name, blocks, deviation / gguf.dequantize(sample, kind).std())
    return blocks.reshape(*shape[:-1], -1)
