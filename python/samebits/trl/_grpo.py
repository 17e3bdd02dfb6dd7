"""The half of the trainer that computes the sampler's logprobs again, with gradients."""

import copy
import math
import os
from pathlib import Path
from typing import Any
from unittest import mock

import peft
import torch
import trl
from torch import Tensor, nn
from transformers import AutoTokenizer

from samebits.errors import ArgumentError, NumericError
from samebits.torch import CausalLM, log_softmax
from samebits.trl import _settings
from samebits.trl._sampler_only import SamplerOnlyGRPOTrainer


def _load(name: str | os.PathLike[str], options: dict[str, Any], trains_all: bool) -> CausalLM:
    """`options` are model_init_kwargs. As in TRL, the default is f32."""
    for option in options.keys() - {"dtype", "revision"}:
        raise _settings.refuse(f"{option} in model_init_kwargs", "it may hold dtype and revision")
    dtype, revision = options.get("dtype", "f32"), options.get("revision")
    return CausalLM.from_pretrained(
        name, dtype=dtype, master_weights=trains_all and dtype != "auto", revision=revision
    )


def _causal_lm_of(model: object) -> CausalLM:
    base = model.get_base_model() if isinstance(model, peft.PeftModel) else model
    if not isinstance(base, CausalLM):
        raise TypeError(
            f"model must be a name, a folder or a samebits.torch.CausalLM, with or without PEFT, "
            f"not {type(base).__name__}: load it with CausalLM.from_pretrained()"
        )
    return base


def _reference_of(policy: CausalLM) -> CausalLM:
    reference: CausalLM = copy.deepcopy(policy).eval()
    # An earlier trainer has wrapped forward() in closures, which would go on calling the policy.
    for wrapper in ("forward", "_original_forward"):
        reference.__dict__.pop(wrapper, None)
    return reference


def _keep_only(logits: Tensor, candidates: Tensor) -> Tensor:
    """`candidates` has some token ids for each row, and then -1, which marks a spare column."""
    dropped = torch.ones(len(logits), logits.shape[1] + 1, dtype=torch.bool)
    dropped[torch.arange(len(logits))[:, None], candidates] = False
    return logits.masked_fill(dropped[:, :-1], -math.inf)


class GRPOTrainer(SamplerOnlyGRPOTrainer):
    """TRL's GRPOTrainer, with its arguments, whose logprobs are the sampler's bit for bit.

    `sampler` is the samebits.LLM. Should a logprob ever differ, training stops with NumericError.
    """

    def __init__(
        self,
        model: Any,
        reward_funcs: Any = None,
        args: trl.GRPOConfig | None = None,
        train_dataset: Any = None,
        eval_dataset: Any = None,
        processing_class: Any = None,
        reward_processing_classes: Any = None,
        callbacks: Any = None,
        optimizers: Any = (None, None),
        quantization_config: Any = None,
        peft_config: peft.PeftConfig | None = None,
        **others: Any,
    ) -> None:
        is_name = isinstance(model, str | os.PathLike)
        if args is None:
            name = Path(model if is_name else model.config.name_or_path).name
            args = trl.GRPOConfig(f"{name}-GRPO", use_cpu=True, bf16=False)
        _settings.check_sampling(args, others.get("rollout_func"))
        _settings.check(args, _settings.OF_THE_POLICY)
        if quantization_config is not None:
            raise _settings.refuse("quantization_config", "CausalLM holds unquantised weights")
        if args.device.type != "cpu":
            raise ArgumentError("CausalLM computes on the CPU: set use_cpu=True in GRPOConfig")
        if is_name:
            model = _load(model, args.model_init_kwargs or {}, trains_all=peft_config is None)
            args = copy.copy(args)
            args.model_init_kwargs = None
        policy = _causal_lm_of(model)
        if processing_class is None:
            processing_class = AutoTokenizer.from_pretrained(
                policy.folder, truncation_side="left", padding_side="left", trust_remote_code=False
            )
        datasets = train_dataset, eval_dataset
        classes = processing_class, reward_processing_classes
        others |= {"callbacks": callbacks, "optimizers": optimizers, "peft_config": peft_config}
        # TRL would load transformers' model as the reference, from which the KL would not be 0.
        loader = "trl.trainer.grpo_trainer.create_model_from_path"
        with mock.patch(loader, lambda *_, **__: _reference_of(policy)):
            super().__init__(model, reward_funcs, args, *datasets, *classes, **others)
        _settings.check_dropout(self.model)

    def _sampler_model(self) -> tuple[Path, str]:
        policy = _causal_lm_of(self.model)
        return policy.folder, policy.sampler_dtype

    def _needs_candidates(self) -> bool:
        steps_on_one_batch = self.args.steps_per_generation * self.num_iterations
        goes_off_policy = self.args.gradient_accumulation_steps % steps_on_one_batch != 0
        return super()._needs_candidates() and bool(self.beta or goes_off_policy)

    def _compute_logprobs(
        self,
        model: nn.Module,
        input_ids: Tensor,
        attention_mask: Tensor,
        logits_to_keep: int,
        batch_size: int | None = None,
        compute_entropy: bool = False,
        sampling_mask: Tensor | None = None,
        **_of_experts_and_images: Any,
    ) -> tuple[Tensor, Tensor | None, None]:
        """Of the last `logits_to_keep` tokens of each row, with zeros at padding."""
        answered = attention_mask[:, -logits_to_keep:].bool()
        logprobs, entropies = (torch.zeros(answered.shape, dtype=torch.float32) for _ in range(2))
        for rows in torch.arange(len(input_ids)).split(batch_size or len(input_ids)):
            ids, scored = input_ids[rows], answered[rows]
            logits = model(
                input_ids=ids[:, :-1],
                attention_mask=attention_mask[rows, :-1],
                logits_to_keep=logits_to_keep,
            ).logits[scored]
            places = rows[:, None].expand_as(scored)[scored], scored.nonzero()[:, 1]
            candidates = None if sampling_mask is None else sampling_mask[places]
            logprobs[places] = self._chosen(logits, ids[:, -logits_to_keep:][scored], candidates)
            if compute_entropy:
                entropies[places] = self._entropy(logits)
        return logprobs, entropies if compute_entropy else None, None

    def _chosen(self, logits: Tensor, tokens: Tensor, candidates: Tensor | None) -> Tensor:
        if candidates is None:
            rows = log_softmax(logits, self.temperature, **self._filters)
        else:
            rows = log_softmax(_keep_only(logits, candidates), self.temperature)
        # A filter may drop a token of a tool's result, which TRL masks by multiplying with 0.
        return rows.gather(1, tokens[:, None])[:, 0].nan_to_num(math.nan, neginf=0)

    def _entropy(self, logits: Tensor) -> Tensor:
        """Before the filters, as in TRL."""
        rows = log_softmax(
            logits if self._entropy_bonus_enabled else logits.detach(), self.temperature
        )
        return -(rows.exp() * rows).sum(-1)

    def _report(self, differences: Tensor) -> None:
        if count := int(differences.count_nonzero()):
            raise NumericError(
                f"{count} of {len(differences)} logprobs differ from the sampler's, by up to "
                f"{differences.max():.3g}: a hook, a callback or a cast has changed the policy"
            )
        super()._report(differences)
