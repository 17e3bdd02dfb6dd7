"""What the speed table times."""

import dataclasses

from bench.speed.table_models import Costs


@dataclasses.dataclass(frozen=True)
class Workload:
    prompt: int
    generate: int
    parallel: int
    depth: int

    def flags(self, threads: int) -> list[str]:
        sizes = dataclasses.asdict(self) | {"threads": threads}
        return [f"--{name}={size}" for name, size in sizes.items()]

    def flops(self, costs: Costs, phase: str) -> float:
        """Of one token, on average."""
        if phase == "prefill":
            attention = (self.depth + self.prompt / 2) * costs.attention_flops_per_key
            return costs.body_flops + attention + costs.output_flops / self.prompt
        return costs.body_flops + self.keys() * costs.attention_flops_per_key + costs.output_flops

    def bytes_read(self, costs: Costs) -> float:
        """By one decoded token of a single stream."""
        return costs.weight_bytes + self.keys() * costs.kv_bytes_per_key

    def phases(self) -> list[str]:
        return ["prefill"] * bool(self.prompt) + ["decode"] * bool(self.generate)

    def keys(self) -> float:
        return self.depth + self.prompt + self.generate / 2


# Each with the table's rows that it gives.
WORKLOADS = {
    "single": (
        Workload(prompt=512, generate=24, parallel=1, depth=0),
        {"prefill": "prefill, 512 tokens", "decode": "decode, 1 stream"},
    ),
    "streams": (
        Workload(prompt=0, generate=6, parallel=16, depth=33),
        {"decode": "decode, 16 streams"},
    ),
    "deep": (
        Workload(prompt=128, generate=12, parallel=1, depth=4096),
        {"decode": "decode at depth 4,096", "prefill": "prefill at depth 4,096"},
    ),
}
