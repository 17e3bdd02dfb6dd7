"""Small files and requests that ask for vast memory or time. Large files here are mostly holes."""

import json
import math
import struct

import forward_pass
import pytest
import xxhash
from cli_helpers import edit_json
from exchanges import COMPLETIONS, Api
from tiny_models import VOCABULARY_SIZE, write_model

PATIENCE = 120  # seconds; without its limit, each case would take many times this or succeed
BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False}


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path / "model")


@pytest.fixture(scope="module")
def refusal(samebits):
    def run(path, command="info"):
        return samebits(command, "-m", path, stdin="a", status=2, timeout=PATIENCE).stderr

    return run


@pytest.fixture(scope="module")
def count_tokens(samebits):
    def run(path, text):
        return int(samebits("tokenize", "-m", path, "--count", stdin=text, timeout=PATIENCE).stdout)

    return run


def write_with_hole(path, start, length):
    with path.open("wb") as file:
        file.write(start)
        file.truncate(len(start) + length)


def write_zero_weights(path, shapes, **more):
    header, end = dict(more), 0
    for name, shape in shapes.items():
        start, end = end, end + 4 * math.prod(shape)
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    write_with_hole(path, struct.pack("<Q", len(text)) + text, end)


def gguf_text(text):
    return struct.pack("<Q", len(text)) + text.encode()


def write_tokenizer(folder, pieces, added=(), **steps):
    layout = {
        "added_tokens": [{"content": content} for content in added],
        "decoder": BYTE_LEVEL,
        "model": {"vocab": {piece: i for i, piece in enumerate(pieces)}, "merges": []},
    }
    (folder / "tokenizer.json").write_text(json.dumps({**layout, **steps}))
    return folder


def replacing(letter, times):
    return {"type": "Replace", "pattern": {"String": letter}, "content": letter * times}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors"])
def test_json_may_not_have_millions_of_values(refusal, model, name):
    values = [0] * 2**21
    if name.endswith(".json"):
        edit_json(model / name, unused=values)
    else:
        write_zero_weights(model / name, {}, __metadata__=values)
    message = refusal(model)
    assert name in message and "more than 2097152 commas" in message


@pytest.mark.slow
def test_links_cannot_make_one_header_count_for_many(refusal, model):
    write_zero_weights(model / "shard", {}, __metadata__=" " * 2**20)
    places = {str(i): f"shard-{i}" for i in range(130)}
    for name in places.values():
        (model / name).symlink_to("shard")
    (model / "model.safetensors").unlink()
    (model / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    assert "with " + str(model / "shard-127") in refusal(model)


def test_the_parts_of_a_gguf_share_the_limit_on_headers(tmp_path):
    for number in range(3):
        header = b"GGUF" + struct.pack("<IQQ", 3, 0, 3)
        header += gguf_text("split.no") + struct.pack("<II", 4, number)
        header += gguf_text("split.count") + struct.pack("<II", 4, 3)
        header += gguf_text("unused") + struct.pack("<IQ", 8, 44 << 20)
        write_with_hole(tmp_path / f"m-{number + 1:05}-of-00003.gguf", header, 44 << 20)
    assert "headers have more than" in forward_pass.refusal(tmp_path / "m-00001-of-00003.gguf")


@pytest.mark.slow
def test_a_model_may_not_have_millions_of_tensors(tmp_path):
    count, empty_tensor = 2**20 + 1, gguf_text("t") + struct.pack("<IQIQ", 1, 0, 0, 0)
    header = b"GGUF" + struct.pack("<IQQ", 3, count, 0) + empty_tensor * count
    write_with_hole(tmp_path / "m.gguf", header, 32)
    assert "more than 1048576 tensors" in forward_pass.refusal(tmp_path / "m.gguf")


@pytest.mark.parametrize("config", [{}, {"vocab_size": 2**23, "hidden_size": 2**17}])
def test_terabytes_of_tied_weights_are_refused_unread(refusal, model, config):
    edit_json(model / "config.json", **config)
    shapes = dict.fromkeys(["model.embed_tokens.weight", "lm_head.weight"], (2**23, 2**17))
    write_zero_weights(model / "model.safetensors", shapes)
    assert ("is missing" if config else "the config calls for") in refusal(model)


def test_a_small_model_cannot_ask_for_a_vast_kv_pool(samebits, model):
    sizes = {"hidden_size": 1, "head_dim": 2, "intermediate_size": 1, "num_hidden_layers": 8}
    write_model(model, **sizes, num_attention_heads=1024, num_key_value_heads=1024)
    edit_json(model / "config.json", max_position_embeddings=2**24)
    result = samebits("run", "-m", model, "--context", 2**24, "a", status=2)
    assert "a context of 16777216 would take" in result.stderr


def test_end_tokens_are_few(refusal, model):
    edit_json(model / "generation_config.json", eos_token_id=list(range(257)))
    assert "the limit is 256" in refusal(model)


def test_steps_cannot_blow_the_vocabulary_up(refusal, tmp_path):
    long_tokens = [f"{i}{'a' * 4000}" for i in range(600)]
    write_tokenizer(tmp_path, ["a"], long_tokens, normalizer=replacing("a", 15))
    assert "added tokens have more than" in refusal(tmp_path, "tokenize")
    write_tokenizer(tmp_path, long_tokens, decoder=replacing("a", 15))
    assert "decode to more than" in refusal(tmp_path, "tokenize")


@pytest.mark.slow
def test_pieces_cannot_be_chosen_to_collide(count_tokens, tmp_path):
    """Under a hash that a file can know, these would fill one run of the table: 10^10 steps."""
    pieces = [str(i) for i in range(2**20) if xxhash.xxh3_128_intdigest(b"%d" % i) % 2**19 < 2**17]
    assert count_tokens(write_tokenizer(tmp_path, ["a", *pieces[:260_000]]), "aaa") == 3


@pytest.mark.parametrize("added", ["a" * 4095 + "b", "b" + "a" * 4095], ids=["start", "end"])
def test_a_text_that_nearly_holds_an_added_token_everywhere(count_tokens, tmp_path, added):
    """Trying the token at each place would take 10^10 steps."""
    write_tokenizer(tmp_path, ["b"], [added, "c"])
    assert count_tokens(tmp_path, "a" * 5_000_000 + added + "c") == 2


def test_a_short_request_cannot_ask_for_vast_rules_or_text(model):
    write_tokenizer(model, ["a", "a" * 4096])
    with Api(model) as api:

        def refused(url, **body):
            reply = api.send(url, body)
            assert reply.status == 400
            return reply.body["error"]["message"]

        assert "decode to more than" in refused("/detokenize", tokens=[1] * (2**16 + 1))
        ids = [0] * (VOCABULARY_SIZE + 1)
        assert "more ids than" in refused(COMPLETIONS, prompt="a", stop_token_ids=ids)
        rules = {"stop": ["b" * 4096], "max_tokens": 0}
        assert "times the number of prompts" in refused(COMPLETIONS, prompt=["a"] * 1025, **rules)
