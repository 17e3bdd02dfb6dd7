"""The models of the speed table. Each file is made once, and kept in the cache."""

import ctypes
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import gguf

from bench.programs import CACHE, Json
from bench.speed import demo_model, shaped_model


def quantise(source: Path, path: Path, recipe: str) -> None:
    import llama_cpp  # only here, so that a saved report can be drawn without it

    settings = llama_cpp.llama_model_quantize_default_params()
    settings.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{recipe}")
    unfinished = path.with_suffix(".partial")
    if llama_cpp.llama_model_quantize(bytes(source), bytes(unfinished), ctypes.byref(settings)):
        raise SystemExit(f"llama.cpp cannot quantise {source}")
    unfinished.rename(path)


def write_quantised(config: Json, recipe: str, path: Path) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        source = Path(folder, "bf16.gguf")
        shaped_model.write(source, config=config)
        quantise(source, path, recipe)


@dataclass(frozen=True)
class Model:
    title: str
    file_name: str
    write: Callable[[Path], None]

    def path(self) -> Path:
        path = CACHE / self.file_name
        if not path.exists():
            print(f"Writing {path}", file=sys.stderr)
            path.parent.mkdir(parents=True, exist_ok=True)
            self.write(path)
        return path


def quantised_dense(recipe: str) -> Model:
    return Model(
        f"0.6B {recipe}",
        f"qwen3-0.6b-shape-{recipe.lower()}.gguf",
        lambda path: quantise(MODELS["bf16"].path(), path, recipe),
    )


def quantised_shape(title: str, shape: str, config: Json, recipe: str) -> Model:
    file_name = f"{shape}-shape-{recipe.lower()}.gguf"
    return Model(f"{title} {recipe}", file_name, partial(write_quantised, config, recipe))


MODELS: dict[str, Model] = {
    "bf16": Model("0.6B BF16", "qwen3-0.6b-shape-bf16.gguf", shaped_model.write),
    "q8_0": quantised_dense("Q8_0"),
    "q4_k_m": quantised_dense("Q4_K_M"),
    "demo": Model("SmolLM2 BF16", "smollm2-135m-instruct-bf16.gguf", demo_model.write),
    "moe": quantised_shape("MoE", "qwen3-moe", shaped_model.QWEN3_MOE, "Q8_0"),
    "wide": quantised_shape("8B-wide", "qwen3-8b-wide", shaped_model.QWEN3_8B_WIDE, "Q8_0"),
    "hybrid_q8_0": quantised_shape(
        "0.8B hybrid", "qwen3.5-0.8b", shaped_model.QWEN3_5_0_8B, "Q8_0"
    ),
    "hybrid_q4_k_m": quantised_shape(
        "0.8B hybrid", "qwen3.5-0.8b", shaped_model.QWEN3_5_0_8B, "Q4_K_M"
    ),
}


@dataclass(frozen=True)
class Costs:
    """What both engines compute or read for one token."""

    body_flops: float
    # Only for a token whose logits are wanted: the last layer after its attention, and the head.
    output_flops: float
    attention_flops_per_key: int
    weight_bytes: float
    kv_bytes_per_key: int
    has_experts: bool


def costs_of(path: Path) -> Costs:
    reader = gguf.GGUFReader(path)
    architecture = reader.get_field("general.architecture").contents()

    def number(key: str) -> int:
        field = reader.get_field(f"{architecture}.{key}")
        return int(field.contents()) if field else 1

    tensors = {tensor.name: tensor for tensor in reader.tensors if len(tensor.shape) > 1}
    head = tensors.get("output.weight") or tensors["token_embd.weight"]
    active = number("expert_used_count") / number("expert_count")
    body = [
        (tensor, active if "_exps" in name else 1)
        for name, tensor in tensors.items()
        if name.startswith("blk.")
    ]

    last_layer = f"blk.{number('block_count') - 1}."
    after_attention = (last_layer + "attn_output", last_layer + "ffn_")
    flops = {each.name: 2 * int(each.n_elements) * share for each, share in body}
    tail_flops = sum(count for name, count in flops.items() if name.startswith(after_attention))

    def width(suffix: str, axis: int) -> int:
        return sum(int(each.shape[axis]) for name, each in tensors.items() if name.endswith(suffix))

    return Costs(
        body_flops=sum(flops.values()) - tail_flops,
        output_flops=tail_flops + 2 * int(head.n_elements),
        attention_flops_per_key=4 * width("attn_output.weight", 0),
        weight_bytes=int(head.n_bytes) + sum(int(each.n_bytes) * share for each, share in body),
        kv_bytes_per_key=4 * width("attn_k.weight", 1),
        has_experts=active < 1,
    )
