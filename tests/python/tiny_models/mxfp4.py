"""gpt-oss with random MXFP4 experts, laid out as in its published safetensors."""

import numpy as np

from .folders import write_model

QUANTISATION = {"quant_method": "mxfp4", "modules_to_not_convert": ["model.layers.*.self_attn"]}


def write_mxfp4_model(folder, edit=None, **config):
    def pack(weights):
        random = np.random.default_rng(0)
        for name in [name for name in weights if name.endswith("_proj")]:
            experts, inputs, outputs = weights.pop(name).shape
            shape = (experts, outputs, inputs // 32)
            lowest = 123 if "gate_up" in name else 118
            weights[f"{name}_blocks"] = random.integers(256, size=(*shape, 16), dtype=np.uint8)
            weights[f"{name}_scales"] = random.integers(lowest, lowest + 3, shape, np.uint8)
        if edit:
            edit(weights)

    sizes = {"hidden_size": 96, "intermediate_size": 160, "quantization_config": QUANTISATION}
    return write_model(folder, "gpt_oss", edit=pack, **sizes | config)
