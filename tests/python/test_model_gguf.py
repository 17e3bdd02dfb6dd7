"""GGUF: the same weights are the same model as from safetensors, and bad files are refused."""

import re
import struct

import gguf
import numpy as np
import pytest
from cli_helpers import chat, completion, first_choice, from_jsonl, to_jsonl
from forward_pass import TOKENS, describe, logits, logprob_errors, mean_kl_divergence, refusal
from llama_cpp_pass import llama_cpp_logits
from tiny_models import QUANTISABLE, write_model
from tiny_models.blocks import BLOCKS, draw_blocks
from tiny_models.gguf_files import Type, write_gguf

K_SIZES = {"hidden_size": 256, "intermediate_size": 512, "num_attention_heads": 8, "head_dim": 32}


def random_blocks(types, dequantised=False):
    """A `store` that takes the types in turn."""
    random = np.random.default_rng(0)
    remaining = list(types) * 100

    def store(values):
        name = remaining.pop()
        data = draw_blocks(random, name, values.shape, values.std())
        return (gguf.dequantize(data, Type[name]), Type.F32) if dequantised else (data, Type[name])

    return store


@pytest.fixture
def folder(tmp_path):
    return write_model(tmp_path / "model", **QUANTISABLE)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gguf"


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_both_formats_give_the_same_model_in_f16(tmp_path, path, family):
    folder = write_model(tmp_path / "model", family, dtype="F16")
    assert describe(write_gguf(path, folder, "F16")) == describe(folder)


@pytest.mark.parametrize("family", ["llama", "qwen3", "qwen3_moe"])
def test_both_formats_give_the_same_digests(samebits, tmp_path, path, family):
    requests = [
        completion("greedy", "the water in the well " * 9, temperature=0, max_tokens=20),
        chat("sampled", [{"role": "user", "content": "Hello"}], seed=1, max_tokens=20),
    ]

    def digests(model):
        results = from_jsonl(samebits("batch", "-m", model, "-", stdin=to_jsonl(requests)).stdout)
        return [first_choice(result)["digest"] for result in results]

    folder = write_model(tmp_path / "model", family, dtype="BF16")
    expected = digests(folder)
    assert len(set(expected)) == len(requests)
    assert digests(write_gguf(path, folder, "BF16")) == expected
    assert not set(digests(write_gguf(path, folder, "F16"))) & set(expected)


def test_llama3_scaling_is_read_from_its_tensor(tmp_path, path):
    scaling = {"rope_type": "llama3", "factor": 8.0, "original_max_position_embeddings": 64}
    scaling |= {"low_freq_factor": 1.0, "high_freq_factor": 4.0}
    folder = write_model(tmp_path / "model", rope_scaling=scaling)
    assert logprob_errors(logits(write_gguf(path, folder)), logits(folder)).max() < 1e-3


@pytest.mark.slow
@pytest.mark.threaded
@pytest.mark.parametrize("types", [*([name] for name in BLOCKS), list(BLOCKS)], ids="+".join)
def test_types_dequantise_as_the_gguf_package_does(tmp_path, path, types):
    folder = write_model(tmp_path / "model", **K_SIZES)
    exact = write_gguf(tmp_path / "exact.gguf", folder, random_blocks(types, dequantised=True))
    write_gguf(path, folder, random_blocks(types))
    assert describe(path, "f32")["hash"] == describe(exact)["hash"]
    # As stored, only the rounding of activations sets it apart.
    assert describe(path)["dtype"].upper() in types
    assert 0 < mean_kl_divergence(logits(path), logits(exact)) < 0.02


def write_nvfp4_with_factors(path, folder, folded=False):
    """With `folded`, the weights that the blocks and factors stand for, in f32."""
    random, blocks = np.random.default_rng(0), {}

    def quantise(tensors):
        for name in [
            name
            for name in tensors
            if re.search(r"(_[qkv]|_output|_up|_gate|_down)(_exps)?.weight", name)
        ]:
            values = tensors[name]
            factors = np.float32(random.uniform(0.002, 0.004, values.shape[:-2] or 1))
            data = draw_blocks(random, "NVFP4", values.shape, values.std() / 0.003)
            if folded:
                tensors[name] = gguf.dequantize(data, Type.NVFP4) * factors.reshape(
                    *values.shape[:-2], 1, 1
                )
                continue
            blocks[id(values)] = data, Type.NVFP4
            tensors[name.replace("weight", "scale")] = factors
            tensors[name.replace("weight", "input_scale")] = 7 * factors

    return write_gguf(
        path, folder, lambda values: blocks.get(id(values), (values, Type.F32)), edit=quantise
    )


NVFP4_MODELS = pytest.mark.parametrize(
    ("family", "options"),
    [
        ("llama", {"attention_bias": True}),
        ("qwen3_moe", {"moe_intermediate_size": 64, "num_experts": 3}),
    ],
)


@NVFP4_MODELS
def test_nvfp4_factors_multiply_their_matrices(tmp_path, path, family, options):
    folder = write_model(tmp_path / "model", family, **K_SIZES, **options)
    exact = write_nvfp4_with_factors(tmp_path / "exact.gguf", folder, folded=True)
    write_nvfp4_with_factors(path, folder)
    assert describe(path, "f32")["hash"] == describe(exact)["hash"]
    assert 0 < mean_kl_divergence(logits(path), logits(exact)) < 0.02

    before = describe(path)["hash"]
    tensors = {each.name: each.data for each in gguf.GGUFReader(path, "r+").tensors}
    tensors["blk.1.attn_v.scale"][0] *= 2
    assert describe(path)["hash"] != before
    tensors["blk.1.attn_v.scale"][0] = np.inf
    assert "attn_v.scale holds a value that is infinite" in refusal(path)


@pytest.mark.peer
@NVFP4_MODELS
def test_llama_cpp_reads_nvfp4_factors_alike(tmp_path, path, family, options):
    write_nvfp4_with_factors(path, write_model(tmp_path / "model", family, **K_SIZES, **options))
    assert mean_kl_divergence(logits(path), llama_cpp_logits(path, TOKENS)) < 0.02


@pytest.mark.parametrize("family", ["llama", "qwen3_moe"])
def test_q8_0_at_load_is_the_q8_0_of_the_gguf_package(tmp_path, path, family):
    folder = write_model(tmp_path / "model", family, **QUANTISABLE)
    assert describe(write_gguf(path, folder, "Q8_0")) == describe(folder, "q8_0")


def test_a_copy_of_the_embeddings_is_not_kept(tmp_path, path):
    folder = write_model(tmp_path / "model", "qwen3")
    write_gguf(
        path, folder, edit=lambda all: all.update({"output.weight": all["token_embd.weight"]})
    )
    assert describe(path) == describe(folder)


@pytest.mark.parametrize("small_first_shard", [False, True])
def test_split_files(tmp_path, folder, path, small_first_shard):
    first = write_gguf(path, folder, split_max_tensors=8, small_first_shard=small_first_shard)
    assert describe(first) == describe(folder)

    *_, second_last, last = sorted(tmp_path.glob("*.gguf"))
    assert "name the part numbered 00001" in refusal(last)
    last.write_bytes(second_last.read_bytes())
    assert f"{last} is not the part that its name says" in refusal(first)
    last.unlink()
    assert f"cannot open {last}" in refusal(first)
    assert "its name must end in -00001-of-" in refusal(first.rename(path))


def zeros_of(name):
    _, size = gguf.GGML_QUANT_SIZES[Type[name]]
    return lambda values: (np.zeros((len(values), size), np.uint8), Type[name])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"architecture": "rwkv7"}, '"rwkv7" is not supported; these are: gpt2, llama, '),
        ({"store": zeros_of("Q8_K")}, "type q8_k, which is not supported; these are: f32, f16"),
        ({"keys": {"block_count": None}}, "llama.block_count is missing"),
        ({"keys": {"block_count": -1}}, "llama.block_count must be a whole number from 0"),
        ({"keys": {"block_count": 1}}, "tensor blk.1.attn_k.weight has no place"),
        ({"keys": {"attention.head_count": [6]}}, "llama.attention.head_count has no entry 1"),
        ({"keys": {"attention.causal": False}}, "llama.attention.causal has a value"),
        ({"keys": {"attention.sliding_window": 9}}, "which layers"),
        ({"keys": {"rope.dimension_count": 8}}, "llama.rope.dimension_count has a value"),
        ({"keys": {"rope.dimension_count_swa": 8}}, "llama.rope.dimension_count_swa has a value"),
        ({"keys": {"expert_group_count": 2}}, "llama.expert_group_count has a value"),
        ({"keys": {"rope.scaling.type": "dynamic"}}, '"dynamic" is not supported'),
        ({"keys": {"rope.freq_base": float("nan")}}, "RoPE base"),
        (
            {"edit": lambda all: all.pop("blk.1.ffn_down.weight")},
            "blk.1.ffn_down.weight is missing",
        ),
        ({"edit": lambda all: all.pop("token_embd.weight")}, "token_embd.weight is missing"),
        ({"edit": lambda all: all.update({"rope_freqs.weight": np.ones(9, "f")})}, "hold 8 values"),
        (
            {"edit": lambda all: all.update({"rope_freqs.weight": np.zeros(8, "f")})},
            "RoPE frequency",
        ),
        ({"edit": lambda all: all["output.weight"].put(0, np.inf)}, "infinite or NaN"),
        ({"endianess": gguf.GGUFEndian.BIG}, "big-endian"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unsupported_or_inconsistent_file_is_refused(folder, path, options, words):
    assert words in refusal(write_gguf(path, folder, **options))


def test_experts_in_a_dense_family_are_refused(tmp_path, path):
    folder = write_model(tmp_path / "model", "qwen3_moe")
    assert "qwen2.expert_count has a value that is not supported" in refusal(
        write_gguf(path, folder, architecture="qwen2")
    )


@pytest.mark.parametrize("name", ["MXFP4", "NVFP4"])
def test_every_scale_byte_of_an_fp4_type_is_read_as_the_gguf_package_does(tmp_path, path, name):
    def store(values, dequantised):
        data = draw_blocks(np.random.default_rng(0), name, values.shape, 1)
        blocks = data.reshape(-1, gguf.GGML_QUANT_SIZES[Type[name]][1])
        blocks[:, 0] = np.arange(len(blocks)) % (253 if name == "MXFP4" else 256)
        return (gguf.dequantize(data, Type[name]), Type.F32) if dequantised else (data, Type[name])

    folder = write_model(tmp_path / "model", **K_SIZES)
    exact = write_gguf(tmp_path / "exact.gguf", folder, lambda values: store(values, True))
    write_gguf(path, folder, lambda values: store(values, False))
    assert describe(path, "f32")["hash"] == describe(exact)["hash"]


def test_an_mxfp4_scale_that_overflows_is_refused(folder, path):
    def store(values):
        data = gguf.quantize(values, Type.MXFP4)
        data[-1, -17] = 253
        return data, Type.MXFP4

    assert "infinite or NaN" in refusal(write_gguf(path, folder, store))


def test_an_infinite_block_scale_is_refused(folder, path):
    def store(values):
        data = gguf.quantize(values, Type.Q4_0)
        data[-1, -18:-16] = np.float16([np.inf]).view(np.uint8)
        return data, Type.Q4_0

    assert "infinite or NaN" in refusal(write_gguf(path, folder, store))


def overwrite(content, offset, layout, *values):
    content = bytearray(content)
    struct.pack_into(layout, content, offset, *values)
    return content


def after(content, text):
    return content.index(text) + len(text)


def damage_tensor(skip, layout, *values):
    """Fields after the name: rank at 0, extents at 4, type at 20 and offset at 24."""
    return lambda c: overwrite(c, after(c, b"blk.1.ffn_up.weight") + skip, layout, *values)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda c: b"", "is not a GGUF file"),
        (lambda c: c[:20], "truncated"),
        (lambda c: c[:2000], "truncated"),
        (lambda c: c[:-100], "truncated"),
        (lambda c: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (lambda c: overwrite(c, 4, "<I", 1), "GGUF version 1"),
        (lambda c: overwrite(c, 8, "<Q", 2**63), "truncated or corrupt"),
        (lambda c: overwrite(c, 16, "<Q", 2**64 - 1), "truncated or corrupt"),
        (lambda c: overwrite(c, 24, "<Q", 2**64 - 1), "truncated or corrupt"),
        (lambda c: overwrite(c, after(c, b"ggml.tokens") + 4, "<I", 9), "nested array"),
        (lambda c: overwrite(c, after(c, b"ggml.tokens") + 8, "<Q", 2**61), "truncated"),
        (lambda c: c.replace(b"llama.block_count", b"tokenizer.ggml.pr"), "block_count is missing"),
        (lambda c: c.replace(b"ggml.merges", b"ggml.tokens"), "ggml.tokens twice"),
        (lambda c: c.replace(b"blk.1.ffn_up", b"blk.0.ffn_up"), "stored twice"),
        (damage_tensor(0, "<I", 5), "has 5 dimensions"),
        (damage_tensor(4, "<QQ", 2**40, 2**40), "overflows"),
        (damage_tensor(20, "<I", 12), "has rows of 96, but q4_k needs a multiple of 256"),
        (damage_tensor(20, "<I", 999), "type number 999"),
        (damage_tensor(24, "<Q", 0), "overlaps"),
        (damage_tensor(24, "<Q", 1), "invalid offset"),
        (damage_tensor(24, "<Q", 2**64 - 32), "invalid offset"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file_is_refused(folder, path, damage, words):
    path.write_bytes(damage(write_gguf(path, folder).read_bytes()))
    message = refusal(path)
    assert words in message
    assert str(path) in message
