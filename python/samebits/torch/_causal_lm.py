"""A trainable model whose logits are the engine's, bit for bit."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import TypeAlias

import torch
from torch import Tensor, nn

from samebits import _hub
from samebits._arguments import choose
from samebits._c import lib, take_string
from samebits.errors import ArgumentError, FormatError, UnsupportedError
from samebits.torch import _checkpoint
from samebits.torch._checkpoint import EMBEDDINGS, HEAD
from samebits.torch._decoder import Decoder
from samebits.torch._kernels import ELEMENTS
from samebits.torch._layers import Matrix, log_softmax

TokenIds: TypeAlias = Sequence[int] | Tensor

_DTYPES = {"auto": None, "f32": torch.float32, "bf16": torch.bfloat16}
_DTYPE_NAMES: dict[object, str] = {torch.float32: "f32", torch.bfloat16: "bf16"}


@dataclass(frozen=True)
class CausalLMOutput:
    logits: Tensor
    """f32, [batch, positions, vocabulary]; zeros at padding."""


def _token_ids(name: str, values: TokenIds) -> Tensor:
    ids = None if isinstance(values, str) else torch.as_tensor(values)
    if ids is None or ids.dim() != 1 or (len(ids) and ids.is_floating_point()):
        raise TypeError(f"each of the {name} must be a list of token ids")
    return ids.long()


class CausalLM(nn.Module):
    """A Llama, Mistral, Qwen2 or Qwen3 whose forward pass is the engine's arithmetic.

    Make one with `from_pretrained`. Its `state_dict()` is what `LLM.load_weights` takes.
    """

    def __init__(self, folder: Path) -> None:
        """The model of the folder's config.json, with parameters that hold no values yet."""
        super().__init__()
        config = os.fsencode(_checkpoint.checked(folder, "config.json"))
        text = take_string(lib.sb_blueprint_read, config)
        blueprint = json.loads(text, object_hook=lambda members: SimpleNamespace(**members))
        self._folder, self._config_ties = folder.absolute(), blueprint.tied
        self.vocabulary_size: int = blueprint.vocabulary_size
        with torch.device("meta"):
            self.model = Decoder(blueprint)
            self.lm_head = Matrix(blueprint.vocabulary_size, blueprint.hidden_size)

    @classmethod
    def from_pretrained(
        cls,
        model: str | os.PathLike[str],
        *,
        dtype: str | torch.dtype = "auto",
        master_weights: bool = False,
    ) -> "CausalLM":
        """Loads a Hugging Face folder or `owner/name`, to match `LLM(model, dtype=dtype)`.

        Matrices have that `dtype`, and norms and biases are f32. With `master_weights` the matrices
        are kept in f32 too and rounded on every pass, so that small updates add up.
        """
        matrix_type = choose("dtype", _DTYPE_NAMES.get(dtype, dtype), _DTYPES)
        if master_weights and matrix_type is None:
            raise ArgumentError(
                'master_weights needs a dtype, and the LLM the same one: with "auto" it would '
                "take the master weights as an f32 model"
            )
        folder = _hub.resolve(model).path
        if not folder.is_dir():
            raise UnsupportedError(f"{folder}: CausalLM reads Hugging Face folders, not GGUF files")
        files = _checkpoint.weight_files(folder)
        policy = cls(folder)
        policy._adopt(_checkpoint.read(files), None if master_weights else matrix_type)
        if master_weights:
            policy.float()
            for matrix in policy._matrices():
                matrix.rounded_to = matrix_type
        return policy

    def _adopt(self, weights: dict[str, Tensor], matrix_type: torch.dtype | None) -> None:
        # As in the engine, a stored head is used unless it is a copy of the embeddings.
        both = [weights[name] for name in (EMBEDDINGS, HEAD) if name in weights]
        tied = self._config_ties and len(both) > 0 and torch.equal(both[0], both[-1])
        if tied:
            weights[EMBEDDINGS] = weights[HEAD] = both[0]
        for name, tensor in weights.items():
            if tensor.dtype not in ELEMENTS:
                raise UnsupportedError(f"{self._folder}: tensor {name} is {tensor.dtype}")
            held_type = (matrix_type or tensor.dtype) if tensor.dim() == 2 else torch.float32
            weights[name] = tensor.to(held_type, copy=True)  # the file may be rewritten
        try:
            self.load_state_dict(weights, assign=True)
        except RuntimeError as error:
            raise FormatError(f"{self._folder}: {error}") from None
        if tied:
            self.lm_head.weight = self.model.embed_tokens.weight

    def save_pretrained(self, folder: str | os.PathLike[str]) -> None:
        """Writes a folder that the engine and transformers load, with the original's tokenizer."""
        weights = self.state_dict()
        if self.lm_head.weight is self.model.embed_tokens.weight:
            del weights[HEAD]
        _checkpoint.write(Path(folder), weights, self._folder)

    def _matrices(self) -> list[Matrix]:
        return [module for module in self.modules() if isinstance(module, Matrix)]

    def _cache_element(self) -> int:
        """The engine's KV cache is f32 if most weights are, and otherwise f16."""
        counts: Counter[torch.dtype] = Counter()
        for weight, dtype in {m.weight: m.dtype for m in self._matrices()}.items():  # tied: once
            counts[dtype] += weight.numel()
        mostly_f32 = counts[torch.float32] == max(counts.values())
        return int(lib.SB_ELEMENT_F32 if mostly_f32 else lib.SB_ELEMENT_F16)

    def _check(self, token_ids: Tensor) -> None:
        outside = token_ids[(token_ids < 0) | (token_ids >= self.vocabulary_size)]
        if len(outside):
            raise ArgumentError(
                f"token id {int(outside[0])} is outside the vocabulary of {self.vocabulary_size}"
            )

    def _hidden_states(self, token_ids: Tensor, lengths: list[int]) -> Tensor:
        self._check(token_ids)
        if len(token_ids) == 0:
            return torch.zeros(0, self.lm_head.weight.shape[1], dtype=torch.float32)
        hidden: Tensor = self.model(token_ids, lengths, self._cache_element())
        return hidden

    def forward(self, input_ids: Tensor, attention_mask: Tensor | None = None) -> CausalLMOutput:
        """The logits after each token of [batch, positions].

        Tokens whose mask is 0 are as if absent, so padding may lie on either side or in between.
        """
        if input_ids.dim() != 2:
            raise ArgumentError(f"input_ids is {list(input_ids.shape)}, not [batch, positions]")
        present = (torch.ones_like(input_ids) if attention_mask is None else attention_mask) != 0
        if present.shape != input_ids.shape:
            raise ArgumentError(
                f"attention_mask is {list(present.shape)}, but input_ids {list(input_ids.shape)}"
            )
        hidden = self._hidden_states(input_ids[present], present.sum(1).tolist())
        rows = self.lm_head(hidden)
        if present.all():
            return CausalLMOutput(rows.view(*present.shape, self.vocabulary_size))
        logits = rows.new_zeros(*present.shape, self.vocabulary_size)
        logits[present] = rows
        return CausalLMOutput(logits)

    def logprobs(
        self, prompts: Iterable[TokenIds], answers: Iterable[TokenIds], *, temperature: float = 1.0
    ) -> list[Tensor]:
        """For each prompt, the logprobs of its answer's tokens, with gradients.

        They are the sampler's `raw` logprobs at temperature 1, and otherwise its `processed` ones.
        """
        starts = [_token_ids("prompts", prompt) for prompt in prompts]
        ends = [_token_ids("answers", answer) for answer in answers]
        if len(starts) != len(ends):
            raise ArgumentError(f"there are {len(starts)} prompts, but {len(ends)} answers")
        if not all(map(len, starts)):
            raise ArgumentError("a prompt is empty, so nothing predicts its answer's first token")
        if not starts:
            return []
        targets = torch.cat(ends)
        self._check(targets)
        inputs = [torch.cat(pair)[:-1] for pair in zip(starts, ends, strict=True)]
        hidden = self._hidden_states(torch.cat(inputs), [len(ids) for ids in inputs])
        predicts_answer = [
            torch.arange(len(ids)) >= len(prompt) - 1
            for ids, prompt in zip(inputs, starts, strict=True)
        ]
        rows = log_softmax(self.lm_head(hidden[torch.cat(predicts_answer)]), temperature)
        chosen = rows.gather(1, targets[:, None])[:, 0]
        return list(torch.split(chosen, [len(answer) for answer in ends]))
