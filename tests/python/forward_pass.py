"""Runs models through tests/drivers/forward.c, and through transformers as the oracle."""

import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from locations import BUILD
from tiny_models import TOKENIZER_SIZE
from tiny_models.architectures import family_of

# Longer than every sliding window and original context of the tiny models.
TOKENS = np.random.default_rng(0).integers(TOKENIZER_SIZE, size=150)
DERIVED_BUFFERS = "layer_multipliers|ngram_heads_"  # transformers computes them from the config


def _drive(*arguments, status=0):
    command = [BUILD / "forward", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, errors="replace", timeout=600)
    assert status in (None, result.returncode), result.stderr or "it loaded"
    return result


def describe(model, dtype="auto", threads=1):
    return json.loads(_drive(model, dtype, threads).stdout)


def refusal(model, dtype="auto"):
    """The message with which a model fails to load."""
    return _drive(model, dtype, 2, status=2).stderr


def check_without_weights(model, status=0):
    return _drive(model, status=status).stderr


def exit_status(model):
    """Of loading the model and running one token: 0, or 2 for a refusal."""
    with tempfile.NamedTemporaryFile() as ids:
        np.zeros(1, np.int32).tofile(ids.name)
        return _drive(model, "auto", 1, 1, ids.name, os.devnull, status=None).returncode


def logits(model, tokens=TOKENS, dtype="auto", threads=1, chunk=64):
    with tempfile.TemporaryDirectory() as folder:
        ids, rows = Path(folder, "ids"), Path(folder, "rows")
        np.asarray(tokens, np.int32).tofile(ids)
        _drive(model, dtype, threads, chunk, ids, rows)
        return np.fromfile(rows, np.float32).reshape(len(tokens), -1)


def log_softmax(rows):
    shifted = rows.astype(np.float64) - rows.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def logprob_errors(ours, reference):
    """Of every token of the vocabulary, at every position."""
    return np.abs(log_softmax(ours) - log_softmax(reference))


def mean_kl_divergence(ours, reference):
    expected = log_softmax(reference)
    return (np.exp(expected) * (expected - log_softmax(ours))).sum(axis=-1).mean()


def load_reference(folder, dtype="float32", attention="eager"):
    import torch
    from transformers import AutoModelForCausalLM, AutoModelForImageTextToText

    torch.set_num_threads(1)
    config = json.loads(Path(folder, "config.json").read_text())
    wrapped = "text_config" in config
    model, report = (
        AutoModelForImageTextToText if wrapped else AutoModelForCausalLM
    ).from_pretrained(
        folder,
        dtype=getattr(torch, dtype),
        attn_implementation=attention,
        experts_implementation="eager",
        output_loading_info=True,
    )
    text_half = "language_model|lm_head" if wrapped else ""
    missing = [name for name in report["missing_keys"] if re.search(text_half, name)]
    missing = [name for name in missing if not re.search(DERIVED_BUFFERS, name)]
    assert not missing, "transformers would make these up at random"
    if prepare := family_of(config).prepare_oracle:
        prepare(model)
    return model


def reference_logits(folder, tokens=TOKENS, dtype="float32", attention="eager"):
    import torch

    model = load_reference(folder, dtype, attention)
    with torch.no_grad():
        return model(torch.tensor(np.asarray(tokens))[None]).logits[0].float().numpy()
