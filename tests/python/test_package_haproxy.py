"""deploy/haproxy.cfg as it is, before two replicas on loopback."""

import os
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from cli_helpers import chat, first_choice, from_jsonl, to_jsonl
from locations import ROOT
from openai import OpenAI
from servers import PATIENCE, Server, wait_until

pytestmark = [pytest.mark.filterwarnings("ignore::DeprecationWarning:openai"), pytest.mark.peer]

HAPROXY = shutil.which("haproxy", path=f"{os.environ['PATH']}:/usr/sbin") or "haproxy"


def conversation(topic, question):
    return [
        {"role": "system", "content": f"You know all about topic {topic}. " * 3},
        {"role": "user", "content": f"Question {question}"},
    ]


@pytest.fixture
def cluster(tiny):
    with (
        Server(tiny, "--quiet", "--max-batch=2") as survivor,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        victim = Server(tiny, "--quiet", "--isa=scalar")
        settings = {
            "SAMEBITS_LISTEN": f"fd@{listener.fileno()}",
            "SAMEBITS_REPLICA_1": "{}:{}".format(*survivor.address),
            "SAMEBITS_REPLICA_2": "{}:{}".format(*victim.address),
        }
        haproxy = None
        try:
            haproxy = subprocess.Popen(
                [HAPROXY, "-db", "-f", ROOT / "deploy/haproxy.cfg"],
                env={**os.environ, **settings},
                pass_fds=[listener.fileno()],
            )
            url = "http://{}:{}/v1".format(*listener.getsockname())
            listener.close()
            with OpenAI(base_url=url, api_key="unused", timeout=PATIENCE) as client:
                yield SimpleNamespace(client=client, survivor=survivor, victim=victim)
        finally:
            for process in filter(None, (haproxy, victim.process)):
                process.kill()
                process.communicate()


@pytest.mark.parametrize("api", ["chat", "parts", "completions", "responses", "key"])
def test_requests_that_begin_alike_go_to_one_replica(cluster, api):
    client = cluster.client.with_raw_response

    def replica(topic, question):
        start, end = f"{topic}: " + "a long start " * 20, f"and end {question}"
        if api == "responses":
            reply = client.responses.create(model="", input=start + end, max_output_tokens=1)
        elif api == "completions":
            reply = client.completions.create(model="", prompt=start + end, max_tokens=1)
        else:
            content = {"chat": start, "parts": [{"type": "text", "text": start}], "key": end}[api]
            reply = client.chat.completions.create(
                model="",
                messages=[{"role": "system", "content": content}, {"role": "user", "content": end}],
                max_tokens=1,
                extra_body={"prompt_cache_key": f"topic {topic}"} if api == "key" else {},
            )
        return reply.headers["x-samebits-replica"]

    places = [{replica(topic, question) for question in range(2)} for topic in range(8)]
    assert all(len(place) == 1 for place in places)
    assert set.union(*places) == {"replica1", "replica2"}


def test_every_answer_arrives_with_its_digest_when_a_replica_is_killed(cluster, samebits, tiny):
    bodies = [
        {"messages": conversation(i % 6, i), "seed": i, "max_tokens": 120, "min_tokens": 120}
        for i in range(36)
    ]
    lines = to_jsonl(chat(str(i), **body) for i, body in enumerate(bodies))
    results = from_jsonl(samebits("batch", "-m", tiny, "-", "--threads=1", stdin=lines).stdout)

    def ask(body):
        reply = cluster.client.chat.completions.with_raw_response.create(
            model="", messages=body["messages"], extra_body=body
        )
        return reply.parse().choices[0].digest, reply.headers["x-samebits-replica"]

    with ThreadPoolExecutor(12) as pool:
        during = pool.map(ask, bodies[:30])
        wait_until(lambda: cluster.victim.metrics()["generated_tokens_total"] > 0)
        cluster.victim.process.kill()
        cluster.victim.process.wait()
        after = pool.map(ask, bodies[30:])
        digests, replicas = zip(*during, *after, strict=True)
    assert list(digests) == [first_choice(result)["digest"] for result in results]
    assert set(replicas[30:]) == {"replica1"}
    assert cluster.survivor.metrics()["batch_sequences_max"] == 2
