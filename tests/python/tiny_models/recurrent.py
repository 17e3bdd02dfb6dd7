"""The tensors of recurrent mixers, and what llama.cpp's converter does to them."""

import numpy as np

from .family import Tensor, changed

# Steps are about 0.4, so the heads' decays lie around 0.995 a token.
A_LOG = -4.5


def add_convolution(layout, name, channels, taps, bias=False):
    layout[f"{name}.weight"] = Tensor((channels, 1, taps), taps**-0.5)
    if bias:
        layout[f"{name}.bias"] = Tensor((channels,), 0.25)


def add_decay(layout, name, heads):
    layout[f"{name}.dt_bias"] = Tensor((heads,), 0.5, -1)
    layout[f"{name}.A_log"] = Tensor((heads,), 1, A_LOG)


def scan_keys(heads, head, groups, state, taps):
    return {
        "ssm.time_step_rank": heads,
        "ssm.inner_size": heads * head,
        "ssm.group_count": groups,
        "ssm.state_size": state,
        "ssm.conv_kernel": taps,
    }


def add_mamba(layout, name, hidden, sizes, conv_bias):
    heads, head, groups, state, taps = sizes
    channels = heads * head + 2 * groups * state
    layout.linear(f"{name}.in_proj", heads * head + channels + heads, hidden)
    add_convolution(layout, f"{name}.conv1d", channels, taps, conv_bias)
    add_decay(layout, name, heads)
    layout[f"{name}.D"] = Tensor((heads,), 0.25, 1)
    layout.norm(f"{name}.norm", heads * head)
    layout.linear(f"{name}.out_proj", hidden, heads * head)


def scan_to_gguf(weights):
    weights = changed(weights, "A_log", lambda logs: -np.exp(logs))
    weights = changed(weights, r"conv1d\.weight", np.squeeze)
    return {name.replace("dt_bias", "dt_proj.bias"): each for name, each in weights.items()}


def mamba_to_gguf(weights, module, groups):
    weights = changed(scan_to_gguf(weights), r"\.(A_log|D)$", lambda values: values[:, None])
    return changed(weights, rf"{module}\.norm", lambda gains: gains.reshape(groups, -1))
