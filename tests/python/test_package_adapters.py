"""Adapters from Python: every family and format, replacing them, and what is refused."""

import json
import re
import threading

import numpy as np
import pytest
from cli_helpers import completion, to_jsonl
from forward_pass import TOKENS, logprob_errors
from mock_hub import contents
from specified_model import Adapted
from tiny_models import FAMILIES, QUANTISABLE, make_config, write_model
from tiny_models.adapters import (
    WRAPPER,
    make_factors,
    merge,
    peft_config,
    peft_tensors,
    write_adapter,
    write_gguf_adapter,
)
from tiny_models.gguf_files import read_safetensors, write_gguf

import samebits
from samebits import LLM

TEXT = TOKENS[:40].tolist()
Q = f"{WRAPPER}model.layers.0.self_attn.q_proj"
GREEDY = {"max_tokens": 8, "ignore_eos": True, "temperature": 0}
CHAT = [{"role": "user", "content": "Hi"}]


def load(model, **options):
    return LLM(model, threads=1, **options)


def logits(llm, lora=None):
    return llm.score([TEXT], lora=lora, logits=True)[0].logits


def digest(llm, lora=None):
    return llm.generate([TEXT], lora=lora, **GREEDY)[0].digest


@pytest.fixture(scope="module")
def adapters(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("adapters")
    return {name: write_adapter(folder / name, tiny, seed=i) for i, name in enumerate("abcd")}


@pytest.fixture
def llm(tiny, adapters):
    with load(tiny, lora=adapters) as loaded:
        yield loaded


@pytest.mark.parametrize("family", FAMILIES)
def test_an_adapter_does_what_merging_it_would(tmp_path, family):
    model = write_model(tmp_path / "model", family, tie_word_embeddings=False)
    # PEFT adapts Muse Glimmer's embeddings after their norm, which no merging can.
    modules = "^(?!.*embed_tokens)" if family == "muse_glimmer_text" else ""
    factors = make_factors(model, modules=modules)
    merged = write_model(
        tmp_path / "merged", family, tie_word_embeddings=False, edit=lambda w: merge(w, factors)
    )
    llm = load(model, lora={"a": write_adapter(tmp_path / "adapter", model, modules=modules)})
    expected = logits(load(merged))
    assert logprob_errors(logits(llm, "a"), expected).max() < 1e-3
    assert logprob_errors(logits(llm), expected).max() > 0.1


@pytest.mark.parametrize("family", [n for n, f in FAMILIES.items() if f.in_gguf and n != "gpt2"])
def test_either_format_of_adapter_fits_either_format_of_base(tmp_path, family):
    folder = write_model(tmp_path / "model", family, **FAMILIES[family].for_gguf)
    modules = "^(?!.*kv_b_proj)"  # which GGUF has as a stack
    both = {
        "peft": write_adapter(tmp_path / "peft", folder, modules=modules),
        "gguf": write_gguf_adapter(tmp_path / "adapter.gguf", folder, modules=modules),
    }
    llms = [load(base, lora=both) for base in (folder, write_gguf(tmp_path / "m.gguf", folder))]
    for llm in llms:
        assert llm.adapters["peft"] == llm.adapters["gguf"] != llm.fingerprint
    assert logprob_errors(logits(llms[0], "gguf"), logits(llms[1], "peft")).max() < 1e-3


@pytest.mark.parametrize(("family", "dtype"), [("gemma3_text", "f32"), ("qwen2", "bf16")])
def test_the_specification_gives_an_adapters_bits(tmp_path, family, dtype):
    keys = {"tie_word_embeddings": True, "num_hidden_layers": 2, "head_dim": 18}
    keys |= {"sliding_window_pattern": 2, "hidden_activation": "gelu"} if dtype == "f32" else {}
    model = write_model(tmp_path, family, dtype=dtype, **keys)
    factors = make_factors(model, rank=3)
    a, b = factors["model.embed_tokens"]
    factors["lm_head"] = b.T.copy(), a.T.copy()
    llm = load(model)
    llm.load_adapter("a", peft_tensors(factors), config=peft_config(factors, lora_alpha=7))
    weights = read_safetensors(model / "model.safetensors")
    specified = Adapted(make_config(family, **keys), weights, dtype, factors, 7 / 3)
    assert np.array_equal(logits(llm, "a")[8], specified.next_logits({}, TEXT[:9]))


def test_a_quantised_base_takes_an_adapter(tmp_path):
    folder = write_model(tmp_path / "model", **QUANTISABLE)
    lora = {"a": write_adapter(tmp_path / "adapter", folder)}
    exact, llm = (
        load(folder, lora=lora),
        load(write_gguf(tmp_path / "m", folder, "Q8_0"), lora=lora),
    )
    error = logprob_errors(logits(llm, "a"), logits(exact, "a")).mean()
    assert 0 < error < 0.2 * logprob_errors(logits(llm), logits(exact, "a")).mean()


@pytest.mark.parametrize("dtype", ["BF16", "F16"])
def test_narrow_factors_are_widened(llm, tiny, tmp_path, dtype):
    narrow = write_adapter(tmp_path, tiny, dtype=dtype)
    widened = read_safetensors(narrow / "adapter_model.safetensors")
    config = json.loads((narrow / "adapter_config.json").read_text())
    assert llm.load_adapter("x", narrow) == llm.load_adapter("y", widened, config=config)
    assert llm.adapters["x"] != llm.adapters["a"]


def test_every_call_takes_an_adapter_and_names_it_in_the_fingerprint(llm, tiny):
    assert len({llm.fingerprint, *llm.adapters.values()}) == 5
    assert llm.fingerprint == load(tiny).fingerprint and digest(llm) == digest(load(tiny))
    (chat,) = llm.chat(CHAT, lora="b", **GREEDY)
    prompt = chat.prompt_token_ids
    answers = [
        llm.generate([prompt], lora="b", **GREEDY)[0],
        list(llm.stream(CHAT, lora="b", **GREEDY))[-1].completion,
        llm.score([prompt + chat.token_ids], start=len(prompt), lora="b")[0],
    ]
    assert {(x.digest, x.fingerprint) for x in answers} == {(chat.digest, llm.adapters["b"])}
    reply = llm.request("/v1/chat/completions", {"model": "b", "messages": CHAT, **GREEDY})
    assert (reply["model"], reply["choices"][0]["digest"]) == ("b", chat.digest)
    assert llm.chat(CHAT, **GREEDY)[0].digest != chat.digest


def test_a_mistyped_name_never_gets_the_base(llm):
    with pytest.raises(samebits.ArgumentError, match="no adapter named 'e'; loaded: 'a', 'b'"):
        digest(llm, "e")
    with pytest.raises(samebits.ArgumentError, match="no model 'e'; name one of tiny, a, b"):
        llm.request("/v1/chat/completions", {"model": "e", "messages": CHAT})
    llm.unload_adapter("a")
    with pytest.raises(samebits.ArgumentError, match="no adapter named 'a'"):
        digest(llm, "a")
    for name in llm.adapters:
        llm.unload_adapter(name)
    with pytest.raises(samebits.ArgumentError, match="'a' has been unloaded"):
        llm.request("/v1/chat/completions", {"model": "a", "messages": CHAT})


def test_a_replaced_adapter_leaves_nothing_in_the_cache_and_calls_keep_theirs(llm, tiny):
    old, new = digest(llm, "a"), digest(llm, "b")
    stream = llm.stream([TEXT], lora="a", **GREEDY)
    factors = make_factors(tiny, seed=1)
    tensors = peft_tensors(factors)
    assert llm.load_adapter("a", tensors, config=peft_config(factors)) == llm.adapters["b"]
    for values in tensors.values():
        values[:] = 0
    assert list(stream)[-1].completion.digest == old != new == digest(llm, "a")


def test_an_adapter_is_replaced_while_requests_run(llm, adapters):
    expected = {(llm.adapters[name], digest(llm, name)) for name in adapters}
    seen, stop = set(), threading.Event()

    def ask():
        while not stop.is_set():
            seen.update((x.fingerprint, x.digest) for x in llm.generate([TEXT], lora="a", **GREEDY))

    threads = [threading.Thread(target=ask) for _ in range(3)]
    for thread in threads:
        thread.start()
    for folder in 5 * list(adapters.values()):
        llm.load_adapter("a", folder)
        seen.add((llm.adapters["a"], digest(llm, "a")))
    stop.set()
    for thread in threads:
        thread.join()
    assert seen == expected


def test_adapters_apply_to_new_weights(llm, adapters, tmp_path):
    other = write_model(tmp_path, seed=1)
    llm.load_weights(read_safetensors(other / "model.safetensors"))
    fresh = load(other, lora=adapters)
    assert llm.adapters == fresh.adapters and digest(llm, "c") == digest(fresh, "c")


def test_an_adapter_as_the_model_loads_its_base(llm, adapters, tmp_path):
    alone = load(adapters["a"], lora={"b": adapters["b"]})
    assert (alone.name, alone.fingerprint) == ("a", llm.adapters["a"])
    assert (digest(alone), digest(alone, "b")) == (digest(llm, "a"), digest(llm, "b"))

    both = write_model(tmp_path, dtype="BF16")
    write_adapter(both, both, base_model_name_or_path="no/where")
    assert digest(load(both)) == digest(llm, "a")


@pytest.mark.parametrize("file", ["chat_template.jinja", "tokenizer_config.json"])
def test_an_adapters_own_template_is_used(llm, tiny, tmp_path, file):
    template = "{{ messages[0].content }}"
    content = json.dumps({"chat_template": template}) if file.endswith("json") else template
    (write_adapter(tmp_path, tiny) / file).write_text(content)
    alone = load(tmp_path)
    assert llm.load_adapter("x", tmp_path) == alone.fingerprint
    assert alone.tokenize(CHAT) == llm.tokenize(CHAT, lora="x") == llm.tokenize("Hi")
    assert (
        llm.chat(CHAT, lora="x", max_tokens=3)[0].digest == alone.chat(CHAT, max_tokens=3)[0].digest
    )
    (tmp_path / file).unlink()
    assert alone.load_adapter("plain", tmp_path) == llm.load_adapter("x", tmp_path)


def test_an_adapters_own_end_token_ends_only_its_answers(llm, tiny, tmp_path):
    (write_adapter(tmp_path, tiny) / "tokenizer_config.json").write_text('{"eos_token": "<think>"}')
    llm.load_adapter("x", tmp_path)
    forced = {"max_tokens": 3, "logit_bias": dict.fromkeys(llm.tokenize("<think>")[-1:], 100)}
    assert [len(llm.generate("Hi", lora=x, **forced)[0].token_ids) for x in ("x", None)] == [1, 3]


def test_what_unsloth_writes_changes_nothing(llm, tiny, tmp_path):
    written = {
        "unsloth_training_method": "qlora",
        "auto_mapping": {"unsloth_fixed": True},
        "target_modules": r"(?:.*?(?:language|text).*?_proj)|(?:\bmodel\.layers\.[\d]{1,}\..*?)",
    }
    plain = llm.load_adapter("x", write_adapter(tmp_path, tiny, modules="_proj"))
    assert llm.load_adapter("x", write_adapter(tmp_path, tiny, modules="_proj", **written)) == plain


def test_factors_that_no_text_passes_through_are_left_out(tmp_path):
    model = write_model(tmp_path, "gemma4_text", num_kv_shared_layers=2)
    llm, factors = load(model), make_factors(model, modules="q_proj")
    unused = "model.vision_tower.encoder.layers.0.q_proj", "model.layers.3.self_attn.k_proj"
    more = factors | dict.fromkeys(unused, (ones(4, 3), ones(3, 4)))
    with_them = llm.load_adapter("x", peft_tensors(more), config=peft_config(more))
    assert with_them == llm.load_adapter("y", peft_tensors(factors), config=peft_config(factors))


def test_an_adapter_from_the_hub_does_not_fetch_the_base_that_it_names(llm, hub, tiny, tmp_path):
    hub.publish(contents(write_adapter(tmp_path / "a", tiny, base_model_name_or_path="acme/gone")))
    assert llm.load_adapter("x", hub.name) == llm.adapters["a"]


def test_patterns_and_rslora_give_each_module_its_scale(llm, tiny):
    factors = make_factors(tiny, rank=16) | make_factors(tiny, modules=r"0\.mlp")
    ranks = {r"layers\.0\.mlp\..*": 4, "mlp.up_proj": 16, "proj": 1}  # the first match counts
    alphas = {r"^model\.layers\.0\.mlp\.\w+": 4}

    def fingerprint(**config):
        tensors = peft_tensors(factors)
        return llm.load_adapter("x", tensors, config=peft_config(factors, **config))

    plain = fingerprint(rank_pattern=ranks, alpha_pattern=dict.fromkeys(alphas, 8))
    assert fingerprint(rank_pattern=ranks) != plain
    stabilised = {"use_rslora": True, "lora_alpha": 8}
    assert fingerprint(rank_pattern=ranks, alpha_pattern=alphas, **stabilised) == plain


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("peft_type", "IA3"),
        ("task_type", "SEQ_CLS"),
        ("use_dora", True),
        ("modules_to_save", ["lm_head"]),
        ("bias", "all"),
        ("lora_bias", True),
        ("target_parameters", ["mlp.experts.down_proj"]),
        ("trainable_token_indices", [1]),
        ("layer_replication", [[0, 2]]),
        ("alora_invocation_tokens", [1]),
        ("init_lora_weights", "pissa_niter_4"),
        ("use_qalora", True),
        ("an_option_of_next_year", 1),
        ("rank_pattern", {"(?<!k)_proj": 4}),
        ("lora_alpha", "8"),
        ("target_modules", ["q_proj"]),
        ("target_modules", ".*_proj"),
        ("exclude_modules", ["v_proj"]),
    ],
)
def test_a_config_is_refused_by_name_and_the_old_adapter_stays(llm, tiny, tmp_path, key, value):
    before = llm.adapters
    with pytest.raises(samebits.Error, match=key):
        llm.load_adapter("a", write_adapter(tmp_path, tiny, **{key: value}))
    assert llm.adapters == before


def test_layers_to_transform_must_cover_the_tensors(llm, tiny, tmp_path):
    config = {"modules": r"\.1\..*q_proj", "target_modules": ["q_proj"]}
    llm.load_adapter("x", write_adapter(tmp_path, tiny, layers_to_transform=[1], **config))
    with pytest.raises(samebits.FormatError, match="layers_to_transform"):
        llm.load_adapter("x", write_adapter(tmp_path, tiny, layers_to_transform=0, **config))


def ones(*shape):
    return np.ones(shape, np.float32)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({f"{Q}.lora_magnitude_vector": ones(108)}, "lora_magnitude_vector has no place"),
        ({f"{Q}.lora_B.weight": None}, "q_proj.lora_A.weight lacks its B"),
        ({f"{Q}.lora_A.weight": None}, "q_proj.lora_A.weight is missing"),
        ({f"{Q}.lora_A.weight": ones(4, 79)}, "does not have the shape [4, 78]"),
        ({f"{Q}.lora_B.weight": ones(108)}, "must be a matrix"),
        ({f"{Q}.lora_B.weight": np.nan * ones(108, 4)}, "infinite or NaN"),
        ({f"{Q}.lora_B.weight": ones(108, 4).astype(np.int64)}, "type I64"),
        ({f"{Q}.lora_A.weight": ones(2, 78), f"{Q}.lora_B.weight": ones(108, 2)}, "the rank 2"),
        ({f"{Q.replace('0', '2')}.lora_B.weight": ones(108, 4)}, "layers.2.self_attn.q_proj"),
        ({f"{WRAPPER}lm_head.weight": ones(3, 78)}, "lm_head.weight has 3 rows"),
    ],
)
def test_a_tensor_is_refused_by_name(llm, tiny, tmp_path, changes, message):
    def edit(tensors):
        tensors |= changes
        for name in [name for name, values in changes.items() if values is None]:
            del tensors[name]

    with pytest.raises(samebits.Error, match=re.escape(message)):
        llm.load_adapter("x", write_adapter(tmp_path, tiny, edit=edit))


def test_saved_embeddings_must_be_the_bases(llm, tiny, tmp_path):
    table = read_safetensors(tiny / "model.safetensors")["model.embed_tokens.weight"]
    saved = {f"{WRAPPER}model.embed_tokens.base_layer.weight": table}
    folder = write_adapter(tmp_path, tiny, edit=lambda tensors: tensors.update(saved))
    assert llm.load_adapter("x", folder) == llm.adapters["a"]
    table[-1, -1] += 1
    with pytest.raises(samebits.UnsupportedError, match="differs from the base's"):
        llm.load_adapter("x", write_adapter(tmp_path, tiny, edit=lambda t: t.update(saved)))


def test_saved_embeddings_may_have_one_more_row_for_padding(llm, tiny, tmp_path):
    table = read_safetensors(tiny / "model.safetensors")["model.embed_tokens.weight"]

    def load_with(rows):
        saved = {f"{WRAPPER}model.embed_tokens.weight": rows}
        return llm.load_adapter("x", write_adapter(tmp_path, tiny, edit=lambda t: t.update(saved)))

    assert load_with(np.concatenate([table, table[:1]])) == llm.adapters["a"]
    for rows, words in [
        (np.concatenate([table[:-1], table[:2]]), "differs from the base's"),
        (np.concatenate([table, table[:2]]), f"has {len(table) + 2} rows.*resized"),
        (table[:-1], f"has {len(table) - 1} rows.*resized"),
    ]:
        with pytest.raises(samebits.UnsupportedError, match=words):
            load_with(rows)


def test_a_call_takes_one_adapter(llm):
    with pytest.raises(TypeError, match="one adapter's name, not a list"):
        llm.generate([TEXT, TEXT], lora=["a", None])


@pytest.mark.parametrize(
    "keys", [{"adapter.type": "control_vector"}, {"adapter.alora.invocation_tokens": [1]}]
)
def test_a_gguf_key_is_refused_by_name(llm, tiny, tmp_path, keys):
    with pytest.raises(samebits.UnsupportedError, match=next(iter(keys))):
        llm.load_adapter("x", write_gguf_adapter(tmp_path / "a.gguf", tiny, keys=keys))


def test_what_is_no_adapter_of_this_base_is_refused(llm, tiny, tmp_path):
    qwen = write_model(tmp_path / "qwen", "qwen3", hidden_size=64)
    for path, message in [
        (tiny, "has no adapter_config.json"),
        (write_gguf(tmp_path / "m.gguf", tiny), "it is no adapter"),
        (write_gguf_adapter(tmp_path / "a.gguf", qwen), 'adapts a model of "qwen3"'),
        (write_adapter(tmp_path / "a", qwen), "is this the adapter's base?"),
    ]:
        with pytest.raises(samebits.Error, match=re.escape(message)):
            llm.load_adapter("x", path)
    with pytest.raises(samebits.ArgumentError, match="does not name its base"):
        load(tmp_path / "a.gguf")


@pytest.mark.peer
def test_a_workers_batch_lines_are_the_commands(samebits, llm, tiny, adapters, tmp_path):
    from samebits.ray._lines import Line, read_requests

    source = tmp_path / "in"
    source.write_text(to_jsonl(completion(name, model=name) for name in ("tiny", "b", "typo")))
    lines = [Line(llm, request) for request in read_requests(source)]
    list(llm._engine.drive(lines))
    flags = [f"--lora={name}={path}" for name, path in adapters.items()]
    expected = samebits("batch", "-m", tiny, *flags, source, status=2).stdout
    assert b"".join(line.result for line in lines).decode() == expected
