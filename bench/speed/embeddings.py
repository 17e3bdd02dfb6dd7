"""Embeds texts with samebits, sentence-transformers and ONNX Runtime. It needs an idle machine.

    python -m bench.speed.embeddings wikitext-2-raw-test.txt [--texts 2000] [--threads N]

The texts are the file's first lines, cut at the model's limit and sorted by length, which spares
the peers most of their padding. The engines take turns on each run of 128, so that a busy machine
slows all alike. Tokenising and pooling are timed, and padding does not count as tokens.
"""

import argparse
import random
import time
from collections.abc import Callable
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np
import onnxruntime
import torch
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from sentence_transformers import SentenceTransformer

import samebits
from bench.programs import usable_cores

MODEL, ONNX_MODEL = "sentence-transformers/all-MiniLM-L6-v2", "Xenova/all-MiniLM-L6-v2"
TURN = 128
DRIFT_TEXTS = 200
SETTLING_SECONDS = 0.2  # for the last engine's threads to stop spinning

Vectors: TypeAlias = NDArray[np.float32]
Engine = Callable[[list[str]], Vectors]


def ours(dtype: Literal["f32", "q8_0"], threads: int) -> Engine:
    embedder = samebits.Embedder(MODEL, dtype=dtype, threads=threads)
    return lambda texts: embedder.encode(texts, truncate=True, progress=False)


def with_torch(reference: SentenceTransformer, batch: int) -> Engine:
    return lambda texts: reference.encode(texts, batch_size=batch)


def with_onnx(reference: SentenceTransformer, batch: int, threads: int) -> Engine:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    path = hf_hub_download(ONNX_MODEL, "onnx/model.onnx")
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])

    def embed_batch(texts: list[str]) -> Vectors:
        inputs = reference.tokenizer(texts, padding=True, truncation=True, return_tensors="np")
        hidden = session.run(None, dict(inputs))[0]
        sums = (inputs["attention_mask"].astype(np.float32)[:, None] @ hidden)[:, 0]
        return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True), np.float32)

    return lambda texts: np.concatenate(
        [embed_batch(texts[i : i + batch]) for i in range(0, len(texts), batch)]
    )


def take_turns(engines: dict[str, Engine], texts: list[str]) -> dict[str, tuple[float, Vectors]]:
    """Each engine's seconds and vectors."""
    seconds = dict.fromkeys(engines, 0.0)
    vectors: dict[str, list[Vectors]] = {name: [] for name in engines}
    for engine in engines.values():
        engine(texts[-8:])
    order = list(engines)
    for first in range(0, len(texts), TURN):
        for name in order:
            time.sleep(SETTLING_SECONDS)
            start = time.perf_counter()
            vectors[name].append(engines[name](texts[first : first + TURN]))
            seconds[name] += time.perf_counter() - start
        order.reverse()
    return {name: (seconds[name], np.concatenate(vectors[name])) for name in engines}


def count_changed(engine: Engine, texts: list[str]) -> int:
    """How many vectors have other bits among these texts than alone."""
    pairs = zip(texts, engine(texts), strict=True)
    return sum(engine([text])[0].tobytes() != vector.tobytes() for text, vector in pairs)


def report(results: dict[str, tuple[float, Vectors]], tokens: int) -> None:
    best = min(seconds for name, (seconds, _) in results.items() if "samebits" not in name)
    exact = results["samebits f32"][1]
    print(f"{'':38}tokens/s  of the best peer  cosine to our f32 (least)  largest difference")
    for name, (seconds, vectors) in results.items():
        cosines = (vectors.astype(np.float64) * exact).sum(axis=1)
        print(
            f"{name:38}{tokens / seconds:8.0f}{best / seconds:18.2f}"
            f"{cosines.mean():17.5f} ({cosines.min():.5f}){np.abs(vectors - exact).max():20.1e}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file", type=Path, help="a text on each line")
    parser.add_argument("--texts", type=int, default=2000)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--batch", type=int, nargs="+", default=[8, 32], help="the peers' sizes")
    parser.add_argument("--no-drift", action="store_true", help="only measure speed")
    options = parser.parse_args()
    lines = [line for line in options.file.read_text("utf-8").splitlines() if line.strip()]
    if not 1 <= options.texts <= len(lines):
        parser.error(f"--texts must be from 1 to the file's {len(lines)}")
    threads, lines = options.threads or usable_cores(), lines[: options.texts]
    onnxruntime.disable_telemetry_events()
    torch.set_num_threads(threads)
    reference = SentenceTransformer(MODEL, device="cpu")
    lengths = [len(ids) for ids in reference.tokenizer(lines, truncation=True)["input_ids"]]
    texts = [text for _, text in sorted(zip(lengths, lines, strict=True))]

    engines = {"samebits f32": ours("f32", threads), "samebits q8_0": ours("q8_0", threads)}
    for batch in options.batch:
        engines[f"sentence-transformers, batches of {batch}"] = with_torch(reference, batch)
        engines[f"ONNX Runtime, batches of {batch}"] = with_onnx(reference, batch, threads)
    print(f"{len(texts)} texts, {sum(lengths)} tokens, {threads} threads", flush=True)
    report(take_turns(engines, texts), sum(lengths))
    if options.no_drift:
        return
    sample = random.Random(0).sample(lines, min(len(lines), DRIFT_TEXTS))
    default = with_torch(reference, 32)
    for name, engine in ("samebits", engines["samebits f32"]), ("sentence-transformers", default):
        print(f"{name}: {count_changed(engine, sample)} of {len(sample)} vectors change in a batch")


if __name__ == "__main__":
    main()
