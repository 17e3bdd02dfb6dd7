"""Adapters in the commands: serve, verify, batch and those that apply one."""

import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from cli_helpers import completion, first_choice, from_jsonl, to_jsonl
from locations import BUILD
from servers import CHAT, Server, chat
from tiny_models import write_model
from tiny_models.adapters import write_adapter, write_gguf_adapter
from tiny_models.encoders import write_encoder
from tiny_models.tokenizer import IM_START

GREEDY = {"temperature": 0, "max_tokens": 6, "ignore_eos": True}


@pytest.fixture(scope="module")
def adapters(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("adapters")
    found = {name: write_adapter(folder / name, tiny, seed=i) for i, name in enumerate("abc")}
    return found | {"d": write_gguf_adapter(folder / "d.gguf", tiny, seed=3)}


def flags(adapters):
    return [f"--lora={name}={path}" for name, path in adapters.items()]


def ask(server, model, text="Hello"):
    return server.post(CHAT, chat(text, **GREEDY) | {"model": model})


def info(samebits, *arguments):
    return json.loads(samebits("info", "--json", *arguments).stdout)


def verdicts(samebits, *arguments):
    report = json.loads(samebits("verify", "--json", *arguments, status=None).stdout)
    return [record["result"] for record in report["records"]]


def sixteen(adapters, **parameters):
    names = 4 * list(adapters)
    return [
        completion(str(i), f"Request {i // 4}", model=name, **GREEDY | parameters)
        for i, name in enumerate(names)
    ]


@pytest.mark.parametrize("numerics", ["1", "drift"])
def test_sixteen_requests_over_four_adapters_keep_their_digests(
    samebits, tiny, adapters, tmp_path, numerics
):
    (tmp_path / "in").write_text(to_jsonl(sixteen(adapters)))

    def run(*more):
        options = "-m", tiny, *flags(adapters), "--numerics", numerics, "--overwrite", "--json"
        summary = samebits("batch", *options, *more, tmp_path / "in", "-o", tmp_path / "out").stdout
        lines = from_jsonl((tmp_path / "out").read_text())
        return json.loads(summary)["batch_sequences_max"], [
            first_choice(x)["digest"] for x in lines
        ]

    (width, together), (_, alone) = run(), run("--max-batch=1", "--no-prefix-cache")
    assert width == len(set(alone)) == 16
    assert (together == alone) == (numerics == "1")


@pytest.mark.slow
@pytest.mark.parametrize(("family", "layers"), [("llama", 1), ("llama", 2), ("deepseek_v3", 1)])
def test_adapters_have_the_same_bits_on_a_gpu(samebits, tmp_path, family, layers):
    if not info(samebits)["gpu_support"]:
        pytest.skip("this build has no kernels for GPUs")
    model = write_model(tmp_path / "model", family, dtype="BF16")
    adapters = {
        x: write_adapter(tmp_path / x, model, seed=r, r=r) for x, r in (("a", 3), ("b", 17))
    }
    lines = to_jsonl(completion(x, "Hi", model=x, max_tokens=2) for x in ("a", "model", "b"))
    command = "batch", "-m", model, *flags(adapters), "-"
    standin = {"LD_LIBRARY_PATH": str(BUILD / "standin"), "SAMEBITS_STANDIN": "profile=1"}
    gpu = samebits(*command, "--device=cuda", "--gpu-layers", layers, stdin=lines, env=standin)
    assert gpu.stdout == samebits(*command, stdin=lines).stdout
    launches = re.search(r"(\d+) launches of low_rank_b", gpu.stderr)
    assert int(launches[1]) > 2, "the check at start-up has made them all"


def test_a_server_has_adapters_as_models_and_verify_finds_them(samebits, tiny, adapters, tmp_path):
    log, names = tmp_path / "audit.jsonl", ["tiny", *adapters]
    with Server(tiny, *flags(adapters), "--alias=e=b", "--audit-log", log) as server:
        listed = {x["id"]: x for x in server.request("GET", "/v1/models").json()["data"]}
        with ThreadPoolExecutor(len(names)) as clients:
            replies = list(clients.map(lambda name: ask(server, name), names))
        assert ask(server, "e")["choices"] == replies[2]["choices"]
        assert server.request("POST", CHAT, chat("Hi") | {"model": "aa"}).status == 404
        assert replies[1]["system_fingerprint"] in server.log()
    assert list(listed) == [*names, "e"] and [reply["model"] for reply in replies] == names
    assert all(x["system_fingerprint"] == listed[x["model"]]["system_fingerprint"] for x in replies)
    assert len({x["choices"][0]["digest"] for x in replies}) == len(names)

    records = from_jsonl(log.read_text())
    sources = {x["response"]["model"]: x["engine"].get("adapter") for x in records}
    assert sources == {"tiny": None} | {name: str(path) for name, path in adapters.items()}
    for given in [], ["-m", tiny, *flags(adapters)]:
        assert set(verdicts(samebits, *given, log)) == {"match"}
    expected = ["match" if x["response"]["model"] == "a" else "other_model" for x in records]
    assert verdicts(samebits, "-m", adapters["a"], log) == expected
    expected = ["other_model" if "adapter" in x["engine"] else "match" for x in records]
    assert verdicts(samebits, "-m", tiny, log) == expected


def test_verify_notices_an_adapter_that_has_changed(samebits, tiny, tmp_path):
    adapter, log = write_adapter(tmp_path / "a", tiny), tmp_path / "audit.jsonl"
    (adapter / "chat_template.jinja").write_text("Q: {{ messages[0].content }}")
    with Server(adapter, "--audit-log", log) as server:
        assert ask(server, "any name")["model"] == "a"
    assert verdicts(samebits, log) == verdicts(samebits, "-m", adapter, log) == ["match"]
    write_adapter(adapter, tiny, seed=1)
    assert verdicts(samebits, log) == ["other_model"]
    assert f"with the adapter {adapter}" in samebits("verify", log, status=1).stdout


def test_verify_takes_a_moved_adapter_and_still_finds_the_others(samebits, tiny, tmp_path):
    own = {name: write_adapter(tmp_path / name, tiny, seed=i) for i, name in enumerate("ab")}
    log, moved = tmp_path / "audit.jsonl", tmp_path / "moved"
    with Server(tiny, *flags(own), "--audit-log", log) as server:
        for name in "a", "b", "tiny":
            ask(server, name)
    own["a"].rename(moved)
    assert verdicts(samebits, "--lora", moved, log) == 3 * ["match"]
    write_adapter(moved, tiny, seed=2)
    assert verdicts(samebits, f"--lora=a={moved}", log) == ["other_model", "match", "match"]


def test_a_batch_with_adapters_is_verified_and_resumed(samebits, tiny, adapters, tmp_path):
    source, output = tmp_path / "in", tmp_path / "out"
    named = [completion("as given", model=str(tiny)), completion("x", model="mistyped")]
    source.write_text(to_jsonl([*sixteen(adapters)[:4], *named]))
    given = "-m", tiny, *flags(adapters)
    samebits("batch", *given, source, "-o", output, status=2)
    whole = output.read_text()
    assert from_jsonl(whole)[-1]["response"]["status_code"] == 404
    assert verdicts(samebits, *given, source, output) == 6 * ["match"]
    without = samebits("verify", "-m", tiny, source, output, status=1).stdout
    assert "the adapter b: give that with --lora" in without
    lines = from_jsonl(whole)
    lines[4]["response"] = lines[5]["response"]
    output.write_text(to_jsonl(lines))
    assert verdicts(samebits, *given, source, output)[4] == "incomplete"

    output.write_text(whole[: len(whole) // 2])
    for other in {**adapters, "a": adapters["b"]}, {}:
        refused = samebits(
            "batch", "-m", tiny, *flags(other), source, "-o", output, "--resume", status=2
        )
        assert "whose adapters is" in refused.stderr
    samebits("batch", *given, source, "-o", output, "--resume", status=2)
    assert output.read_text() == whole


def test_an_evaluation_is_not_resumed_under_another_adapter(samebits, tiny, adapters, tmp_path):
    (tmp_path / "cases").write_text(to_jsonl([{"prompt": "Hi", "expected": "1"}]))

    def run(adapter, status):
        options = "--max-tokens=2", "-o", tmp_path / "results", "--resume", tmp_path / "cases"
        return samebits("agree", "-m", tiny, f"--lora=x={adapter}", *options, status=status)

    run(adapters["a"], 0)
    assert "another fingerprint" in run(adapters["b"], 2).stderr
    run(adapters["a"], 0)


def test_other_commands_apply_the_one_adapter(samebits, tiny, adapters, tmp_path):
    both = shutil.copytree(tiny, tmp_path / "both")
    write_adapter(both, both, base_model_name_or_path="no/where")
    (tmp_path / "text").write_text("Some text to be scored.")

    def outcome(*model):
        reply = json.loads(
            samebits("run", *model, "--json", "--max-tokens=4", "--seed=1", "Hi").stdout
        )
        score = json.loads(samebits("score", *model, "--json", tmp_path / "text").stdout)
        assert reply["system_fingerprint"] == score["fingerprint"]
        assert reply["system_fingerprint"] == info(samebits, *model)["fingerprint"]
        return reply["system_fingerprint"], reply["choices"][0]["digest"], score["mean_logprob"]

    expected = outcome("-m", adapters["a"])
    assert outcome("-m", tiny, "--lora", adapters["a"], "--draft", tiny) == expected
    assert outcome("-m", both) == expected
    assert not set(outcome("-m", tiny)) & set(expected)
    assert info(samebits, "-m", tiny, f"--lora=x={adapters['a']}")["adapter"]["max_rank"] == 4


def test_what_cannot_take_an_adapter_says_so(samebits, tiny, adapters, tmp_path):
    lost = write_adapter(tmp_path / "lost", tiny, base_model_name_or_path=str(tmp_path / "gone"))
    stacked = write_adapter(tmp_path / "x", tiny, base_model_name_or_path=str(adapters["a"]))
    embedder, other = write_encoder(tmp_path / "e", "bert"), write_model(tmp_path / "m", "gpt2")
    a, trained = adapters["a"], write_adapter(tmp_path / "run/checkpoint-1", tiny).parent
    of_layers = write_adapter(tmp_path / "layers", tiny, modules="proj")
    prompt = write_adapter(tmp_path / "prompt", tiny, peft_type="PROMPT_TUNING")
    for arguments, message in [
        (["info", "-m", tiny, *flags(adapters)], "answers with one adapter"),
        (["info", "-m", a, "--lora", a], "answers with one adapter"),
        (["info", "-m", tiny, "--lora", f"={a}"], "needs NAME=ADAPTER"),
        (["info", "-m", lost], "the base of lost"),
        (["info", "-m", stacked], "holds a PEFT adapter"),
        (["info", "-m", adapters["d"]], "does not name its base"),
        (["info", "-m", embedder, "--lora", a], "not applied to embedders"),
        (["info", "-m", other, "--lora", adapters["d"]], "GPT-2's Conv1D"),
        (["info", "-m", other, "--lora", a], "is this the adapter's base?"),
        (["info", "-m", other, "--lora", of_layers], "Nor has any other: is this the adapter's"),
        (["info", "-m", prompt], "If this kind can be merged"),
        (["info", "-m", trained], "name the subfolder"),
        (["info", "-m", tiny, "--draft", a], "holds a PEFT adapter"),
        (["info", "--lora", a], "name a model with -m"),
        (["batch", "-m", tiny, "--lora", f"tiny={a}", "-"], "two models are called tiny"),
    ]:
        assert message in samebits(*arguments, status=2).stderr, arguments


def test_a_reference_model_does_not_get_the_adapter(samebits, tiny, adapters, tmp_path):
    text = tmp_path / "text"
    text.write_text(20 * "Some text to be scored. ")

    def compare(command, *reference):
        model = "-m", tiny, "--lora", adapters["a"]
        return json.loads(samebits(command, *model, *reference, "--json", text).stdout)

    base = info(samebits, "-m", tiny)["fingerprint"]
    assert compare("score", "--against", tiny)["against"]["fingerprint"] == base
    assert base in json.dumps(compare("fliprate", "--against", tiny))
    assert compare("score", "--against", adapters["a"])["kl_max"] == 0
    assert compare("score", "--against-dtype=auto")["kl_max"] == 0


def test_verify_looks_for_an_adapter_only_where_it_fits(samebits, tiny, tmp_path):
    adapter, log = write_adapter(tmp_path / "lr=1/a", tiny), tmp_path / "audit.jsonl"
    embedder = write_encoder(tmp_path / "e", "bert")
    with Server(adapter, "--audit-log", log) as server:
        ask(server, "a")
    assert verdicts(samebits, "-m", embedder, "-m", adapter, log) == ["match"]
    assert verdicts(samebits, "-m", embedder, log) == ["other_model"]
    shutil.rmtree(adapter)
    lost = samebits("verify", log, status=2, env={"HF_HUB_OFFLINE": "1"})
    assert f"{adapter}: no such file" in lost.stderr


def test_the_bases_answer_does_not_pass_for_an_adapters(samebits, tiny, adapters, tmp_path):
    log = tmp_path / "audit.jsonl"
    with Server(tiny, "--audit-log", log) as server:
        ask(server, "tiny")
    (record,) = from_jsonl(log.read_text())
    record["engine"]["adapter"] = str(adapters["a"])
    log.write_text(to_jsonl([record]))
    for given in [], ["-m", tiny], ["-m", tiny, *flags(adapters)]:
        assert verdicts(samebits, *given, log) == ["other_model"]
    with Server(tiny, *flags(adapters)) as server:
        assert server.post("/v1/verify", record)["result"] == "other_model"


def test_an_adapter_keeps_its_template_and_end_token_beside_others(samebits, tiny, tmp_path):
    own, plain = write_adapter(tmp_path / "own", tiny), write_adapter(tmp_path / "plain", tiny)
    (own / "chat_template.jinja").write_text("Q: {{ messages[0].content }}{{ eos_token }}")
    (own / "tokenizer_config.json").write_text('{"eos_token": {"content": "<|im_start|>"}}')
    body = chat("Hi", max_tokens=4, seed=0, logit_bias={IM_START: 100}, return_token_ids=True)
    log, given = tmp_path / "audit.jsonl", ("--lora", own, "--lora", plain)
    with Server(own) as server:
        alone = server.post(CHAT, body)
    with Server(tiny, *given, "--audit-log", log) as server:
        mine, other, base = (
            server.post(CHAT, body | {"model": x}) for x in ("own", "plain", "tiny")
        )
        assert mine["system_fingerprint"] in server.log()
    for key in "choices", "system_fingerprint", "prompt_token_ids":
        assert mine[key] == alone[key] != other[key]
    assert mine["prompt_token_ids"][-1] == IM_START
    assert other["prompt_token_ids"] == base["prompt_token_ids"]
    assert [x["usage"]["completion_tokens"] for x in (mine, other, base)] == [1, 4, 4]
    for options in [], ["-m", tiny, *given]:
        assert verdicts(samebits, *options, log) == 3 * ["match"]

    line = {"custom_id": "0", "method": "POST", "url": CHAT, "body": body | {"model": "own"}}
    output = samebits("batch", "-m", tiny, *given, "-", stdin=to_jsonl([line])).stdout
    assert first_choice(json.loads(output)) == alone["choices"][0]
    (tmp_path / "template").write_text("{{ messages[0].content }}")
    with Server(tiny, *given, "--chat-template", tmp_path / "template") as server:
        assert IM_START not in server.post(CHAT, body | {"model": "own"})["prompt_token_ids"]


def test_added_tokens_that_the_base_lacks_are_refused(samebits, tiny, tmp_path):
    tokenizer = json.loads((tiny / "tokenizer.json").read_text())
    grown = [*tokenizer["added_tokens"], {"id": 9000, "content": "<new>"}]
    adapter = write_adapter(tmp_path / "a", tiny)
    usual = info(samebits, "-m", adapter)["fingerprint"]
    for file, content, words in [
        ("tokenizer.json", tokenizer | {"added_tokens": grown}, "added token <new> with id 9000"),
        ("added_tokens.json", {"<|im_start|>": 9000}, "added token <|im_start|> with id 9000"),
        ("tokenizer_config.json", {"added_tokens_decoder": {9000: grown[-1]}}, "token <new>"),
        ("tokenizer_config.json", {"eos_token": "<|done|>"}, "eos_token is <|done|>, which"),
    ]:
        (adapter / file).write_text(json.dumps(content))
        for command in ["info", "-m", adapter], ["batch", "-m", tiny, "--lora", adapter, "-"]:
            assert words in samebits(*command, status=2).stderr
        (adapter / file).unlink()
    (adapter / "tokenizer.json").write_text(json.dumps(tokenizer | {"added_tokens": grown}))
    (adapter / "tokenizer_config.json").write_text('{"pad_token": "<new>"}')
    assert info(samebits, "-m", adapter)["fingerprint"] == usual
