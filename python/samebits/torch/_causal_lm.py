"""A trainable model whose logits are the engine's, bit for bit."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn
from transformers import AutoConfig, GenerationConfig, GenerationMixin, PreTrainedModel
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
from transformers.utils import ModelOutput

from samebits import _hub
from samebits._arguments import choose
from samebits._c import lib, take_string
from samebits.errors import ArgumentError, UnsupportedError
from samebits.torch import _batches, _checkpoint, _layers
from samebits.torch._companions import Companions
from samebits.torch._decoder import Decoder, cache_element
from samebits.torch._logprobs import log_softmax
from samebits.torch._modules import FollowsDtype, Matrix, Site, attach, run

TokenIds: TypeAlias = Sequence[int] | Tensor

_HEAD = "lm_head.weight"
_DTYPES = {"auto": None, "f32": torch.float32, "bf16": torch.bfloat16}
_DTYPE_NAMES: dict[object, str] = {
    **dict.fromkeys([torch.float32, "float32"], "f32"),
    **dict.fromkeys([torch.bfloat16, "bfloat16"], "bf16"),
}


@dataclass
class CausalLMOutput(ModelOutput):
    loss: Tensor | None = None
    """The mean cross-entropy, if there were labels."""
    logits: Tensor = None
    """f32, [batch, positions, vocabulary]; zeros at padding."""


def _token_ids(name: str, values: TokenIds) -> Tensor:
    ids = None if isinstance(values, str) else torch.as_tensor(values)
    if ids is None or ids.dim() != 1 or (len(ids) and ids.is_floating_point()):
        raise TypeError(f"each of the {name} must be a list of token ids")
    return ids.long()


class CausalLM(PreTrainedModel, GenerationMixin):
    """A dense transformers model whose forward pass is the engine's arithmetic.

    Make one with `from_pretrained`. Its `state_dict()` is what `LLM.load_weights` takes.
    """

    supports_gradient_checkpointing = True
    _revision: str | None = None

    def __init__(self, folder: Path) -> None:
        """The folder's model, with parameters that hold no values yet."""
        text = take_string(lib.sb_blueprint_read, os.fsencode(folder))
        blueprint = json.loads(text, object_hook=lambda members: SimpleNamespace(**members))
        companions = Companions(folder)  # checks the files before transformers opens them
        super().__init__(
            AutoConfig.from_pretrained(folder, trust_remote_code=False, attn_implementation="eager")
        )
        self.folder, self._blueprint, self._companions = folder.absolute(), blueprint, companions
        self.vocabulary_size: int = blueprint.vocabulary_size
        self.loss_type = "ForCausalLM"
        if (folder / "generation_config.json").exists():
            self.generation_config = GenerationConfig.from_pretrained(folder)
        companions.remember(self._configs())
        padding = getattr(self.config.get_text_config(), "pad_token_id", None)
        blueprint.padding_token = padding if padding in range(self.vocabulary_size) else None
        with torch.device("meta"):
            attach(self, blueprint.prefix[:-1], Decoder(blueprint))
            self.lm_head = Matrix(blueprint.hidden_size, blueprint.vocabulary_size, bias=False)
            if blueprint.tied:
                embeddings = f"{blueprint.prefix}{blueprint.parts.embeddings.module}.weight"
                self._tied_weights_keys = {_HEAD: embeddings}
                self._keys_to_ignore_on_save = [_HEAD]
            self.post_init()

    @classmethod
    def from_pretrained(
        cls,
        model: str | os.PathLike[str],
        *,
        dtype: str | torch.dtype = "auto",
        master_weights: bool = False,
        revision: str | None = None,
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
        model = f"{os.fspath(model)}@{revision}" if revision else model
        folder = _hub.resolve(model).path
        if not folder.is_dir():
            raise UnsupportedError(f"{folder}: CausalLM reads Hugging Face folders, not GGUF files")
        if (folder / "adapter_config.json").exists() and not any(folder.glob("model*.safetensors")):
            raise UnsupportedError(
                f"{folder} holds a PEFT adapter: load its base, and give that to "
                "peft.PeftModel.from_pretrained(base, folder, is_trainable=True)"
            )
        policy = cls(folder)
        policy._load(torch.float32 if master_weights else matrix_type)
        for matrix in policy._matrices().values() if master_weights else ():
            matrix.rounded_to = matrix_type
        if not os.path.exists(model):  # a saved adapter names its base by these
            name, _, policy._revision = os.fspath(model).partition("@")
            policy.name_or_path = policy.config.name_or_path = name
        return policy

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "peft_config":  # as PEFT puts an adapter in
            for config in value.values():
                # Without a task it would save this class as the base's, and then refuse to load it.
                config.task_type = config.task_type or "CAUSAL_LM"
                config.revision = config.revision or self._revision or None
        super().__setattr__(name, value)

    def _configs(self) -> dict[str, Any]:
        return {"config.json": self.config, "generation_config.json": self.generation_config}

    def _matrices(self) -> dict[str, FollowsDtype]:
        modules = self.named_modules()
        return {f"{path}.weight": m for path, m in modules if isinstance(m, FollowsDtype)}

    def _stored_names(self) -> Iterator[tuple[str, str]]:
        """Each tensor's name here, and in the files that the model was read from."""
        for path, site in self.named_modules():
            if isinstance(site, Site):
                yield from ((f"{path}.{name}", stored) for name, stored in site.stored_names())
        if not self._blueprint.tied:
            yield _HEAD, self._blueprint.parts.head.weight

    def _load(self, matrix_type: torch.dtype | None) -> None:
        names, matrices = dict(self._stored_names()), self._matrices()
        stored, weights = _checkpoint.read(self.folder, set(names.values()).__contains__), {}
        for name, stored_name in names.items():
            tensor = stored[stored_name]
            held_type = (matrix_type or tensor.dtype) if name in matrices else torch.float32
            weights[name] = tensor.to(held_type, copy=True)  # the file may be rewritten
        self.load_state_dict(weights, strict=False, assign=True)
        if self._blueprint.tied:
            self.lm_head.weight = self.get_input_embeddings().weight

    def save_pretrained(
        self,
        folder: str | os.PathLike[str],
        *,
        state_dict: Mapping[str, Tensor] | None = None,
        is_main_process: bool = True,
    ) -> None:
        """Writes a folder that the engine and transformers load.

        It has the original's tokenizer, and of a multimodal model the other half, unchanged.
        """
        if not is_main_process:
            return
        if self._hf_peft_config_loaded:  # by add_adapter(), after which only adapters are saved
            super().save_pretrained(folder, state_dict=state_dict)
            return
        weights = dict(state_dict or self.state_dict())
        if any(".base_layer." in name for name in weights):
            raise UnsupportedError(
                "PEFT has put an adapter into this model: save the PeftModel, or what its "
                "merge_and_unload() returns"
            )
        if self.lm_head.weight is self.get_input_embeddings().weight:
            weights.pop(_HEAD, None)
        if self.config.get_text_config() is not self.config:
            text_half = self._blueprint.stored_prefix, self._blueprint.prefix
            weights |= _checkpoint.read(
                self.folder, lambda name: not (name.startswith(text_half) or name.endswith(_HEAD))
            )
        _checkpoint.write(Path(folder), weights)
        self.config.dtype = self.lm_head.weight.dtype  # transformers loads the weights as this
        self._companions.write(Path(folder), self._configs())

    @property
    def sampler_dtype(self) -> str:
        """The `dtype` of the LLM that agrees with this model, given its `state_dict()`."""
        first, *others = {matrix.arithmetic for matrix in self._matrices().values()}
        return "auto" if others else _DTYPE_NAMES.get(first, "auto")

    @property
    def base_model(self) -> Decoder:
        decoder: Decoder = self.get_submodule(self._blueprint.prefix[:-1])
        return decoder

    def get_input_embeddings(self) -> nn.Module:
        return self.base_model.module_of("embeddings")

    def resize_token_embeddings(self, new_num_tokens: int | None = None, **options: Any) -> Any:
        multiple = options.get("pad_to_multiple_of") or 1
        if new_num_tokens not in (None, self.vocabulary_size) or self.vocabulary_size % multiple:
            raise UnsupportedError(
                "resize_token_embeddings is not supported: resize transformers' model, save it, "
                "and load that folder"
            )
        return self.get_input_embeddings()

    def _get_name(self) -> str:
        """Under label smoothing, the Trainer shifts the labels only for a name that it knows."""
        names: Mapping[str, str] = MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
        return names.get(self.config.get_text_config().model_type, names["llama"])

    def _init_weights(self, module: nn.Module) -> None:
        """Weights only ever come from files."""

    def generate(self, *arguments: Any, **keywords: Any) -> Any:
        """transformers' own, without a KV cache, and so far slower than `samebits.LLM`."""
        return super().generate(*arguments, **keywords | {"use_cache": False})

    def _logits(self, hidden: Tensor) -> Tensor:
        blueprint = self._blueprint
        logits = _layers.scale(run(self.lm_head, hidden), blueprint.logit_scale)
        if blueprint.logit_soft_cap:
            logits = _layers.soft_cap(logits, blueprint.logit_soft_cap)
        if blueprint.logit_logistic_cap:
            logits = _layers.logistic_cap(logits, blueprint.logit_logistic_cap)
        return logits

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        position_ids: Tensor | None = None,
        *,
        labels: Tensor | None = None,
        logits_to_keep: int | Tensor = 0,
        num_items_in_batch: Tensor | int | None = None,
        **others: Any,
    ) -> CausalLMOutput:
        """The logits after each token of [batch, positions]. Keywords mean what they do in
        transformers.

        Tokens whose mask is 0 are as if absent, so padding may lie on either side or in between.
        """
        # The Trainer reports no eval_loss unless it has every parameter with "label" in its name.
        shift_labels = others.pop("shift_labels", None)
        states = self.base_model(
            input_ids, attention_mask, position_ids, cache=cache_element(self), **others
        ).last_hidden_state
        kept = slice(-logits_to_keep, None) if isinstance(logits_to_keep, int) else logits_to_keep
        present = _batches.find_tokens(input_ids, attention_mask)[:, kept]
        logits = _batches.pad(self._logits(states[:, kept][present]), present)
        if labels is None and shift_labels is None:
            return CausalLMOutput(logits=logits)
        loss = self.loss_function(
            logits, labels, self.vocabulary_size, num_items_in_batch, shift_labels=shift_labels
        )
        return CausalLMOutput(loss=loss, logits=logits)

    def logprobs(
        self,
        prompts: Iterable[TokenIds],
        answers: Iterable[TokenIds],
        *,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        min_p: float | None = None,
    ) -> list[Tensor]:
        """For each prompt, the logprobs of its answer's tokens, with gradients.

        They are the sampler's `processed` ones, which with the defaults are its `raw` ones.
        """
        starts = [_token_ids("prompts", prompt) for prompt in prompts]
        ends = [_token_ids("answers", answer) for answer in answers]
        if len(starts) != len(ends):
            raise ArgumentError(f"there are {len(starts)} prompts, but {len(ends)} answers")
        if not all(map(len, starts)):
            raise ArgumentError("a prompt is empty, so nothing predicts its answer's first token")
        if not starts:
            return []
        targets = _batches.checked(torch.cat(ends), self.vocabulary_size)
        inputs = [torch.cat(pair)[:-1] for pair in zip(starts, ends, strict=True)]
        positions = [torch.arange(len(ids)) for ids in inputs]
        predict = [at >= len(prompt) - 1 for at, prompt in zip(positions, starts, strict=True)]
        (states,) = self.base_model(
            torch.cat(inputs)[None], None, torch.cat(positions)[None], cache=cache_element(self)
        ).last_hidden_state
        logits = self._logits(states[torch.cat(predict)])
        rows = log_softmax(logits, temperature, top_k=top_k, top_p=top_p, min_p=min_p)
        chosen = rows.gather(1, targets[:, None])[:, 0]
        return list(torch.split(chosen, [len(answer) for answer in ends]))
