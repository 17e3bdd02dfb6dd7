"""Times llama_decode through llama-cpp-python's low-level API.

It behaves as `samebits bench --paced` does: it prints a line of JSON when it is ready, and then one
for each line that it reads.
"""

import argparse
import ctypes
import json
import random
import sys
import time
from typing import Any

import llama_cpp

BATCH = 512
Row = tuple[int, int, bool]  # sequence, position, and whether its logits are wanted


class Peer:
    def __init__(self, arguments: argparse.Namespace) -> None:
        llama_cpp.llama_backend_init()
        model = llama_cpp.llama_model_load_from_file(
            arguments.model.encode(), llama_cpp.llama_model_default_params()
        )
        if not model:
            raise SystemExit(f"llama.cpp cannot load {arguments.model}")
        settings = llama_cpp.llama_context_default_params()
        length = arguments.depth + arguments.prompt + arguments.generate
        settings.n_ctx = arguments.parallel * length
        settings.n_batch = settings.n_ubatch = BATCH
        settings.n_threads = settings.n_threads_batch = arguments.threads
        settings.flash_attn_type = int(arguments.flash_attention)
        settings.n_seq_max = arguments.parallel
        # A recurrent state can be neither shortened nor joined to a copy of itself.
        self.has_state: bool = llama_cpp.llama_model_is_hybrid(model)
        self.states_at_depth: list[Any] = []
        self.copies: bool = arguments.depth > BATCH and not self.has_state
        if self.copies:  # fill() then needs a spare sequence in the same cache
            settings.n_seq_max, settings.kv_unified = arguments.parallel + 1, True
        self.context = llama_cpp.llama_init_from_model(model, settings)
        self.memory = llama_cpp.llama_get_memory(self.context)
        self.batch = llama_cpp.llama_batch_init(BATCH, 0, 1)
        self.vocabulary = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))
        self.streams: int = arguments.parallel
        self.random = random.Random(0)

    def decode(self, rows: list[Row]) -> float:
        """Returns the seconds spent inside llama.cpp."""
        seconds, batch = 0.0, self.batch
        for first in range(0, len(rows), BATCH):
            for i, (sequence, position, wanted) in enumerate(rows[first : first + BATCH]):
                batch.token[i] = self.random.randrange(self.vocabulary)
                batch.pos[i], batch.logits[i] = position, wanted
                batch.n_seq_id[i], batch.seq_id[i][0] = 1, sequence
                batch.n_tokens = i + 1
            start = time.perf_counter()
            if llama_cpp.llama_decode(self.context, batch) != 0:
                raise SystemExit("llama_decode failed")
            llama_cpp.llama_synchronize(self.context)
            seconds += time.perf_counter() - start
        return seconds

    def prefill(self, start: int, end: int, streams: int) -> float:
        return self.decode(
            [(s, p, p == end - 1) for s in range(streams) for p in range(start, end)]
        )

    def forget_from(self, position: int) -> None:
        for stream in range(self.streams):
            llama_cpp.llama_memory_seq_rm(
                self.memory, stream, 0 if self.has_state else position, -1
            )
        for stream, state in enumerate(self.states_at_depth):
            self.restore(state, stream)

    def save(self, stream: int) -> Any:
        state = (ctypes.c_uint8 * llama_cpp.llama_state_seq_get_size(self.context, stream))()
        llama_cpp.llama_state_seq_get_data(self.context, state, len(state), stream)
        return state

    def restore(self, state: Any, stream: int) -> None:
        if not llama_cpp.llama_state_seq_set_data(self.context, state, len(state), stream):
            raise SystemExit("llama.cpp cannot restore a sequence")

    def fill(self, depth: int) -> None:
        """Streams have texts of their own, as ours do: with one text they would share experts."""
        self.prefill(0, BATCH if self.copies else depth, self.streams)
        for stream in range(self.streams):
            if self.has_state:
                self.states_at_depth.append(self.save(stream))
            if self.copies:
                self.repeat_first_batch(stream, depth)
            if llama_cpp.llama_memory_seq_pos_max(self.memory, stream) != depth - 1:
                raise SystemExit("llama.cpp's cache did not reach the depth")

    def repeat_first_batch(self, stream: int, depth: int) -> None:
        """Copies take no time to make, and as long to attend to as tokens that were computed."""
        state, spare = self.save(stream), self.streams
        for start in range(BATCH, depth, BATCH):
            self.restore(state, spare)
            llama_cpp.llama_memory_seq_add(self.memory, spare, 0, -1, start)
            llama_cpp.llama_memory_seq_cp(self.memory, spare, stream, 0, depth)
            llama_cpp.llama_memory_seq_rm(self.memory, spare, 0, -1)

    def measure(self, depth: int, prompt: int, generate: int) -> dict[str, float]:
        report, end = {}, depth + prompt
        if prompt:
            seconds = self.prefill(depth, end, self.streams)
            report["prefill_tokens_per_s"] = self.streams * prompt / seconds
        if generate:
            seconds = sum(self.prefill(p, p + 1, self.streams) for p in range(end, end + generate))
            report["decode_tokens_per_s"] = self.streams * generate / seconds
        self.forget_from(depth)
        return report


def say(report: dict[str, Any]) -> None:
    print(json.dumps(report), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    for name in ("--threads", "--prompt", "--generate", "--parallel", "--depth"):
        parser.add_argument(name, type=int, required=True)
    parser.add_argument("--flash-attention", action="store_true")
    arguments = parser.parse_args()

    start = time.perf_counter()
    peer = Peer(arguments)
    if arguments.depth:
        peer.fill(arguments.depth)
    peer.measure(arguments.depth, min(arguments.prompt, 8), min(arguments.generate, 2))
    say(
        {
            "seconds_until_ready": time.perf_counter() - start,
            "system_info": llama_cpp.llama_print_system_info().decode(),
        }
    )
    for _ in sys.stdin:
        say(peer.measure(arguments.depth, arguments.prompt, arguments.generate))


if __name__ == "__main__":
    main()
