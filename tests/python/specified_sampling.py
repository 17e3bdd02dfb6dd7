"""The sampler of docs/spec/numerics.md in NumPy, written from that page alone."""

import struct
from collections import Counter

import numpy as np
import specified_numerics as numerics
from specified_numerics import f32
from xxhash import xxh3_128_intdigest


def hash_of(*parts):
    """As it enters another hash."""
    return xxh3_128_intdigest(b"".join(parts)).to_bytes(16, "little")


def random_number(tokens, choice, seed):
    history = bytes(16)
    for token in tokens:
        history = hash_of(history, struct.pack("<I", token))
    return int.from_bytes(hash_of(history, struct.pack("<Iq", choice, seed))[:8], "little")


def edit(logits, prompt, answer, request):
    logits = logits.copy()
    for token, bias in request.get("logit_bias", {}).items():
        logits[int(token)] += f32(bias)
    penalty = f32(request.get("repetition_penalty", 1))
    for token in {*prompt, *answer}:
        logit = logits[token]
        logits[token] = logit / penalty if logit > 0 else logit * penalty
    for token, count in Counter(answer).items():
        logits[token] -= f32(request.get("frequency_penalty", 0)) * count
        logits[token] -= f32(request.get("presence_penalty", 0))
    return logits


def pick(logits, r, request):
    """A token, and the row whose log-softmax gives processed logprobs."""
    ranked = np.argsort(-logits, kind="stable")
    if request["temperature"] < 1e-5:
        return int(ranked[0]), logits
    scaled = (logits - logits.max()) / f32(request["temperature"])
    odds = numerics.exp(scaled)
    weights = (odds * 2**40).astype(np.int64)
    weights[odds < f32(request.get("min_p", 0))] = 0
    weights[ranked[request.get("top_k") or len(ranked) :]] = 0
    if (top_p := float(f32(request.get("top_p", 1)))) < 1:
        goal = max(1, int(top_p * 2**64) * int(weights.sum()) >> 64)
        weights[ranked[np.searchsorted(weights[ranked].cumsum(), goal) + 1 :]] = 0
    if request.keys() & {"min_p", "top_k", "top_p"}:
        scaled[weights == 0] = -np.inf
    target = r * int(weights.sum()) >> 64
    return int(np.argmax(weights.cumsum() > target)), scaled


def generate(model, cache, logits, prompt, request, choice):
    """The tokens, logprobs and digest that follow a prompt, given its cache and last logits."""
    cache, answer, logprobs, hashed = dict(cache), [], [], []
    while len(answer) < request["max_tokens"]:
        if answer:
            logits = model.next_logits(cache, answer[-1:])
        r = random_number(prompt + answer, choice, request["seed"])
        token, processed = pick(edit(logits, prompt, answer, request), r, request)
        answer.append(token)
        reported = processed if request.get("logprobs_mode") == "processed" else logits
        logprobs.append(numerics.log_softmax(reported)[token])
        hashed += struct.pack("<I", token), hash_of(logits.astype("<f4").tobytes())
    return answer, logprobs, hash_of(*hashed)[::-1].hex()
