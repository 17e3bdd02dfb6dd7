"""Refuses to sample one prompt twice in a call under the default seed.

An answer never depends on its neighbours, so such repeats would be copies of one sample.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from samebits import errors

GREEDY_BELOW = 1e-5  # see docs/spec/numerics.md


def is_sampled(parameters: Mapping[str, Any]) -> bool:
    """A temperature that is no number is left for others to refuse."""
    temperature = parameters.get("temperature")
    is_warm = isinstance(temperature, int | float) and temperature >= GREEDY_BELOW
    return is_warm and parameters.get("top_k") != 1


def refuse_repeats(prompts: Iterable[Sequence[int]]) -> None:
    first_places: dict[tuple[int, ...], int] = {}
    for place, token_ids in enumerate(prompts):
        first = first_places.setdefault(tuple(token_ids), place)
        if first != place:
            raise errors.ArgumentError(
                f"prompts {first} and {place} are the same and no seed is given, so their samples "
                "would be equal: give the prompt once with n= for several samples, or give "
                "generate() or chat() seed=[…] with a seed for each prompt"
            )
