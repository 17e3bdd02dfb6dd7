"""Adapters from a hub on loopback, and their bases."""

import json

import pytest
from mock_hub import CLUTTER, CONTENT, MODEL, NAME, contents
from servers import CHAT, Server, chat
from tiny_models.adapters import write_adapter, write_gguf_adapter

OFFLINE = {"HF_HUB_OFFLINE": "1"}


@pytest.fixture
def adapter(hub, tiny, tmp_path):
    """Its base is on the hub, in another branch."""
    hub.publish(contents(tiny), branch="base")
    folder = write_adapter(tmp_path / "a", tiny, base_model_name_or_path=NAME, revision="base")
    hub.publish(contents(folder))
    return folder


@pytest.fixture
def fingerprint(samebits):
    def read(*flags, **env):
        return json.loads(samebits("info", "--json", *flags, env=env).stdout)["fingerprint"]

    return read


def test_an_adapter_is_fetched_also_into_a_cache_that_never_asked_for_it(pull, hub):
    adapter = {"adapter_config.json": b"{}", "adapter_model.safetensors": CONTENT[3:]}
    hub.publish(MODEL | adapter | CLUTTER)
    path = pull()
    for file in adapter:
        (path / file).unlink()
    assert contents(pull()) == MODEL | adapter
    hub.publish({"adapter_config.json": b"{}", "adapter_model.bin": CONTENT})
    assert "adapter_model.safetensors not found" in pull(status=2)


@pytest.mark.parametrize("form", ["alone", "with a config", "with a template", "gguf"])
def test_an_adapter_is_applied_and_then_needs_no_network(
    fingerprint, hub, tiny, adapter, tmp_path, form
):
    if form == "with a template":
        (adapter / "tokenizer_config.json").write_text('{"chat_template": "Hi"}')
    files, flags = contents(adapter), ("-m", NAME)
    if form == "with a config":
        files["config.json"] = (tiny / "config.json").read_bytes()
    if form == "gguf":
        files = {"lora-F32.gguf": write_gguf_adapter(tmp_path / "g", tiny).read_bytes()}
        flags = "-m", tiny, "--lora", f"a={NAME}:F32"
    hub.publish(files | CLUTTER)
    assert fingerprint(*flags) == fingerprint("-m", tiny, "--lora", adapter)
    assert fingerprint(*flags) != fingerprint("-m", tiny)
    hub.requests.clear()
    assert fingerprint(*flags) == fingerprint(*flags, **OFFLINE) and not hub.requests


def test_pull_brings_the_base_unless_told_not_to(samebits, pull, fingerprint, tiny, adapter):
    path = pull(NAME, "--no-base")
    assert "the base of" in samebits("info", "-m", NAME, status=2, env=OFFLINE).stderr
    assert pull() == path and contents(path) == contents(adapter)
    assert fingerprint("-m", NAME, **OFFLINE) == fingerprint("-m", tiny, "--lora", adapter)


def test_pull_names_a_base_that_it_cannot_get(pull, hub, tiny, adapter):
    hub.publish(contents(write_adapter(adapter, tiny, base_model_name_or_path="acme/gone")))
    message = pull(status=2)
    assert "--no-base" in message and "acme/gone: model not found" in message


def test_a_strangers_adapter_cannot_pick_a_local_model(samebits, fingerprint, hub, tiny, adapter):
    hub.publish(contents(write_adapter(adapter, tiny)))
    assert "may not name a local path" in samebits("info", "-m", NAME, status=2).stderr
    assert "may not name a local path" in samebits("pull", NAME).stderr
    assert fingerprint("-m", tiny, "--lora", NAME) == fingerprint("-m", adapter)


def test_under_a_given_model_a_log_chooses_no_adapter(samebits, hub, tiny, adapter, tmp_path):
    log = tmp_path / "audit.jsonl"
    with Server(tiny, f"--lora=a={adapter}", "--audit-log", log) as server:
        server.post(CHAT, chat("Hi", max_tokens=2) | {"model": "a"})
    record = json.loads(log.read_text())
    for named in str(adapter), NAME:
        record["engine"]["adapter"] = named
        log.write_text(json.dumps(record) + "\n")
        verdict = samebits("verify", "-m", tiny, log, status=1).stdout
        assert f"the adapter {named}: give that with --lora" in verdict
        samebits("verify", "-m", tiny, "--lora", adapter, "--strict", log)
        assert not hub.requests
    samebits("verify", "--strict", log)
    assert hub.downloads()


def test_no_weights_are_fetched_for_an_adapter_that_is_refused(samebits, hub, tiny, adapter):
    write_adapter(adapter, tiny, base_model_name_or_path=NAME, revision="base", use_dora=True)
    hub.publish(contents(adapter))
    for model in NAME, adapter:
        assert "use_dora is true" in samebits("info", "-m", model, status=2).stderr
    assert not hub.downloads()
