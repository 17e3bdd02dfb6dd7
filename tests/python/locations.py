"""Where the programs under test and the real models are."""

import os
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SAMEBITS_BUILD", ROOT / "build")).resolve()
DEMO_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

MODEL_FILES = [
    "config.json",
    "generation_config.json",
    "tokenizer*.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "model.safetensors",
]
ENCODER_FILES = ["config*.json", "?_*/*.json", "[mst]*.json", "model.safetensors"]


def _sanitizers():
    cache = BUILD / "CMakeCache.txt"
    return re.search("SB_SANITIZE:STRING=(.*)", cache.read_text())[1] if cache.exists() else ""


SANITIZERS = _sanitizers()


def is_sanitized():
    return bool(SANITIZERS)


def sweep_size(count):
    """How many of a sweep's cases to run. A sample of them reaches the same C code."""
    return count // 4 if is_sanitized() else count


def download_model(name, files=MODEL_FILES):
    """The model's folder in the Hugging Face cache. Skips the test if the hub does not serve it."""
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, allow_patterns=files))
    except OSError as error:
        pytest.skip(f"cannot download {name}: {error}")
