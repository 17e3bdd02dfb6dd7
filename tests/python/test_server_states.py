"""A server whose model has recurrent layers: its prefix cache, and its memory."""

import json
import subprocess

import pytest
from cli_helpers import PROGRAM
from locations import is_sanitized
from servers import CHAT, Server
from tiny_models import CHATML, write_model

# Like Qwen's, it opens the answer with tokens that the history will not have.
REWRITING = CHATML.replace("assistant\n{% endif %}", "assistant\n<think>\n{% endif %}")
SYSTEM = {"role": "system", "content": "xyzzy" * 400}
QUESTION = {"role": "user", "content": "Who is there?"}
ANSWERED = [SYSTEM, QUESTION, {"role": "assistant", "content": "Nobody."}]


@pytest.fixture(scope="module")
def hybrid(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hybrid")
    return write_model(folder, "qwen3_5_text", template=REWRITING, max_position_embeddings=4096)


def ask(server, messages, **parameters):
    request = {"model": "any", "messages": messages, "max_tokens": 8, "seed": 1, "logprobs": True}
    reply = server.post(CHAT, request | parameters)
    return reply["choices"], reply["usage"]


def computed(usage):
    return usage["prompt_tokens"] - usage["prompt_tokens_details"]["cached_tokens"]


@pytest.mark.parametrize(
    ("messages", "most"),
    [([*ANSWERED, QUESTION], 64), ([SYSTEM, {"role": "user", "content": "Hello"}], 299)],
    ids=["second turn", "new chat"],
)
@pytest.mark.slow
def test_the_second_request_skips_the_shared_start(hybrid, messages, most):
    with Server(hybrid) as server:
        _, first = ask(server, [SYSTEM, QUESTION])
        assert computed(first) > 2000
        resumed, usage = ask(server, messages)
        assert computed(usage) <= most
        metrics = server.metrics()
        assert metrics["snapshots_saved_total"] > metrics["snapshots_restored_total"] == 1

        whole, usage = ask(server, messages, cache_salt="another client")
        assert computed(usage) == usage["prompt_tokens"]
        assert resumed == whole
        server.wait_for(kv_bytes_in_use=0)


@pytest.mark.skipif(is_sanitized(), reason="a sanitizer maps terabytes")
def test_states_count_in_the_memory_budget(tmp_path):
    model = write_model(
        tmp_path, "qwen3_5_text", linear_key_head_dim=256, linear_value_head_dim=256
    )

    def info(*flags):
        command = ["sh", "-c", 'ulimit -v 600000 && exec "$@"', "sh", PROGRAM, "info", "-m", model]
        return subprocess.run([*command, "--json", *flags], capture_output=True, text=True)

    fitted = json.loads(info("--threads=1").stdout)
    assert 1 < fitted["max_batch"] < 64
    assert fitted["max_batch"] * fitted["state_bytes"] < fitted["kv_bytes"] < fitted["memory_bytes"]
    refused = info("--threads=1", "--max-batch=1000")
    assert refused.returncode == 2
    assert "the states for a max_batch of 1000 would take" in refused.stderr
