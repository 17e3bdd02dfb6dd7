"""The LLM class: see docs/guide/python.md."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Generator, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from samebits import _adapters, _conversations, _hub, _inputs, _running, errors
from samebits._arguments import compute_options, count_or_default, integer
from samebits._c import Handle, lib, struct
from samebits._devices import model_options
from samebits._engine import Catalog, Draft, Engine
from samebits._exchanges import Chat, Exchange
from samebits._inputs import Conversation, Prompt
from samebits._jobs import Job, generation_request, scoring_request
from samebits._plain import plain
from samebits._repeats import is_sampled, refuse_repeats
from samebits._runner import Runner
from samebits._tokens import Tokenizer, token_list, utf8
from samebits._weights import StateDict, model_from_state_dict
from samebits.encoders import check_kind
from samebits.parameters import (
    ChatParameters,
    DistributionParameters,
    SamplingParameters,
    TemplateParameters,
    settle,
)
from samebits.results import Chunk, Completion, Score

if TYPE_CHECKING:
    from typing_extensions import Unpack


def _speculation(tokens: int | None) -> int:
    if tokens is None:
        return 0
    return integer("speculate", tokens, most=lib.SB_MAX_SPECULATION) or lib.SB_NO_SPECULATION


def _load(path: Path, options: Any) -> Handle:
    return Handle(lib.sb_model_load, lib.sb_model_free, os.fsencode(path), options)


def _load_draft(name: str | os.PathLike[str], options: Any, with_tokenizer: bool) -> Draft:
    path = _hub.resolve(name).path
    return Draft(_load(path, options), Tokenizer(path, None) if with_tokenizer else None)


def _read_config(folder: Path) -> bytes:
    """As UTF-8, however the file was saved."""
    return json.dumps(json.loads((folder / "config.json").read_bytes())).encode()


def _encode(engine: Engine, prompt: Prompt) -> list[int]:
    if isinstance(prompt, str):
        return engine.tokenizer.encode(prompt, add_special_tokens=True)
    if isinstance(prompt, Mapping) or _conversations.is_conversation(prompt):
        raise TypeError("messages go to chat(), or to tokenize() for their token ids")
    return token_list(prompt)


def _ask(
    engine: Engine, url: str, body: Mapping[str, Any], adapted: Iterable[Engine] = ()
) -> dict[str, Any]:
    models = Catalog(engine, *adapted)
    (exchange,) = _running.run_all(engine, 1, lambda _: Exchange(models, url, body), False)
    return exchange.response


def _encode_chat(engine: Engine, messages: Any, parameters: Mapping[str, Any]) -> list[int]:
    names = TemplateParameters.__annotations__.keys() & parameters.keys()
    body = {"messages": messages, **{name: parameters[name] for name in names}}
    return list(_ask(engine, "/tokenize", body)["tokens"])


def _refuse_repeats_in_body(engine: Engine, body: Mapping[str, Any]) -> None:
    """Of a request for /v1/completions, the one route that takes many prompts."""
    given = {name: value for name, value in body.items() if value is not None}
    prompts = given.get("prompt")
    if "seed" in given or not is_sampled({"temperature": 1, **given}):
        return
    if isinstance(prompts, list) and all(isinstance(prompt, str | list) for prompt in prompts):
        refuse_repeats(_encode(engine, prompt) for prompt in prompts)


class LLM(Runner):
    """A model with an engine of its own. Calls from several threads share its batches.

    `model` is a Hugging Face folder, a GGUF file, "owner/name[@revision]" or "owner/name:Q4_K_M".
    The keywords are the command line's flags. Only `dtype`, `numerics`, `context`, `chat_template`
    (Jinja source) and `tokenizer` can change an answer. With `tokenizer=False` none is loaded:
    prompts are token ids, and answers have no text and no end token. `draft` names a smaller
    model with the same vocabulary, which guesses tokens to save steps.

    `lora` gives names to adapters, which calls pick with their own `lora`. If `model` is an adapter
    itself, its base is loaded, and calls that pick no other get that one.
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        *,
        dtype: Literal["auto", "f32", "bf16", "q8_0"] = "auto",
        numerics: Literal[1, "1", "drift"] = 1,
        context: int | None = None,
        chat_template: str | None = None,
        tokenizer: bool = True,
        threads: int | None = None,
        isa: Literal["auto", "scalar", "avx2", "avx512", "neon"] = "auto",
        device: str = "cpu",
        gpu_layers: int | None = None,
        max_batch: int | None = None,
        prefill_chunk: int | None = None,
        kv_tokens: int | None = None,
        prefix_cache: bool = True,
        speculate: int | None = None,
        draft: str | os.PathLike[str] | None = None,
        draft_dtype: Literal["auto", "f32", "bf16", "q8_0"] = "auto",
        lora: Mapping[str, str | os.PathLike[str]] | None = None,
    ) -> None:
        self._engine_options = struct(
            "sb_engine_options",
            compute=compute_options(numerics, isa, threads),
            context=count_or_default("context", context),
            max_batch=count_or_default("max_batch", max_batch),
            prefill_chunk=count_or_default("prefill_chunk", prefill_chunk),
            kv_tokens=count_or_default("kv_tokens", kv_tokens),
            no_prefix_cache=not prefix_cache,
            speculate=_speculation(speculate),
        )
        self._model_options = model_options(dtype, device, gpu_layers, self._engine_options)
        draft_layers = 0 if gpu_layers == 0 else None
        draft_options = model_options(draft_dtype, device, draft_layers, self._engine_options)
        if draft is None and draft_dtype != "auto":
            raise errors.ArgumentError("draft_dtype needs a draft")
        if not isinstance(lora, Mapping | None):
            raise TypeError('lora maps names to adapters, as in {"tutor": folder}')
        named = _hub.resolve(model)
        base = _adapters.find_base(named)
        files, is_adapter = base or named, base is not None
        self.name, self._model_options.without_adapter = named.name, is_adapter
        template = None if chat_template is None else utf8(chat_template)
        self._service_options = struct(
            "sb_openai_options",
            model_name=os.fsencode(files.name),
            model_source=os.fsencode(files.source),
            dtype=self._model_options.dtype,
            chat_template=template,
        )
        self._text_source = (files.path.absolute(), template) if tokenizer else None
        self._tokenizer = self._read_text(named.path.absolute() if is_adapter else None)
        self._draft = None if draft is None else _load_draft(draft, draft_options, tokenizer)
        weights = _load(files.path, self._model_options)
        check_kind(weights, self.name, lib.SB_MODEL_GENERATOR)
        own = (
            _adapters.from_files(weights, self._tokenizer, self.name, named) if is_adapter else None
        )
        self._current = self._start(weights, own)
        self._adapted: dict[str, Engine] = {}  # replaced whole, since calls keep it
        self._unloaded: set[str] = set()
        self._changing = threading.Lock()
        self._config = _read_config(files.path) if files.path.is_dir() else None
        for name, adapter in (lora or {}).items():
            self.load_adapter(name, adapter)

    def _read_text(self, adapter: Path | None) -> Tokenizer | None:
        return Tokenizer(*self._text_source, adapter) if self._text_source else None

    def _start(self, model: Handle, adapter: _adapters.Adapter | None) -> Engine:
        engine = Engine(
            model, self._tokenizer, self._draft, self._engine_options, self._service_options
        )
        return engine.adapted(adapter) if adapter else engine

    def _engines(self) -> tuple[Engine, dict[str, Engine]]:
        """The model's and its adapters', all of the same weights."""
        self._engine  # noqa: B018 (a forked child raises here, and may not take the lock)
        with self._changing:
            return self._engine, self._adapted

    def _engine_for(self, lora: str | None) -> Engine:
        engine, adapted = self._engines()
        if lora is None:
            return engine
        if not isinstance(lora, str):
            raise TypeError(f"lora is one adapter's name, not a {type(lora).__name__}")
        if lora not in adapted:
            known = ", ".join(map(repr, adapted)) or "none"
            raise errors.ArgumentError(f"there is no adapter named {lora!r}; loaded: {known}")
        return adapted[lora]

    def generate(
        self,
        prompts: Prompt | Iterable[Prompt],
        *,
        seed: int | Iterable[int] | None = None,
        lora: str | None = None,
        logits: bool = False,
        progress: bool | None = None,
        **parameters: Unpack[SamplingParameters],
    ) -> list[Completion]:
        """Continues each prompt, a text or token ids, and returns `n` answers for each, in order.

        `seed` is one for all, or one for each prompt. Without it the seed is 0, and a prompt may
        not be sampled twice, since its answers would be equal. With `logits`, each answer has the
        raw rows that its tokens were picked from. `progress` shows a bar; by default on a terminal.
        """
        engine, inputs = self._engine_for(lora), _inputs.prompts(prompts)
        seeds, settled = _inputs.seeds(seed, len(inputs)), settle(parameters, SamplingParameters)
        request = generation_request(settled, logits)
        token_ids = _running.for_each(len(inputs), lambda index: _encode(engine, inputs[index]))
        if seed is None and is_sampled(settled):
            refuse_repeats(token_ids)

        def start(index: int) -> Job:
            return Job(engine, request, token_ids[index], seeds[index])

        jobs = _running.run_all(engine, len(inputs), start, progress)
        return [completion for job in jobs for completion in job.take_completions()]

    def chat(
        self,
        messages: Conversation | Iterable[Conversation],
        *,
        seed: int | Iterable[int] | None = None,
        lora: str | None = None,
        progress: bool | None = None,
        **parameters: Unpack[ChatParameters],
    ) -> list[Completion]:
        """Answers one conversation or several, as the server would, with `n` answers for each."""
        engine, inputs = self._engine_for(lora), _inputs.conversations(messages)
        seeds, settled = _inputs.seeds(seed, len(inputs)), settle(parameters, ChatParameters)
        if seed is None and is_sampled(settled) and len(inputs) > 1:
            refuse_repeats(
                _running.for_each(len(inputs), lambda i: _encode_chat(engine, inputs[i], settled))
            )

        def start(index: int) -> Chat:
            return Chat(engine, inputs[index], seeds[index], settled, group=id(settled))

        chats = _running.run_all(engine, len(inputs), start, progress)
        return [completion for chat in chats for completion in chat.take_completions()]

    def stream(
        self,
        prompt: Prompt | Conversation,
        *,
        seed: int = 0,
        lora: str | None = None,
        **parameters: Unpack[ChatParameters],
    ) -> Generator[Chunk, None, None]:
        """One answer to one prompt or conversation, as it comes. Dropping the stream cancels it."""
        engine, (seed,) = self._engine_for(lora), _inputs.seeds(seed, 1)
        if parameters.get("n") not in (None, 1):
            raise errors.ArgumentError("a stream has one answer: n must be 1")
        inputs = _inputs.prompts(prompt)
        if _conversations.is_conversation(inputs):
            messages, settled = _conversations.messages(inputs), settle(parameters, ChatParameters)
            return _running.stream(engine, Chat(engine, messages, seed, settled, streamed=True))
        if len(inputs) != 1:
            raise errors.ArgumentError(f"a stream has one prompt, not {len(inputs)}")
        request = generation_request(settle(parameters, SamplingParameters), logits=False)
        return _running.stream(engine, Job(engine, request, _encode(engine, inputs[0]), seed))

    def score(
        self,
        texts: Prompt | Iterable[Prompt],
        *,
        start: int | Iterable[int] = 1,
        lora: str | None = None,
        logits: bool = False,
        progress: bool | None = None,
        **parameters: Unpack[DistributionParameters],
    ) -> list[Score]:
        """The logprobs of each text's tokens from position `start` on: one Score for each text.

        A prompt and its answer, scored from the answer's start with the parameters that it was
        sampled with, give that answer's logprobs and digest. `start` may be one for each text.
        """
        engine, inputs = self._engine_for(lora), _inputs.prompts(texts)
        starts = _inputs.per_prompt("start", start, len(inputs), 1, 2**32 - 1)
        request = scoring_request(settle(parameters, DistributionParameters), logits)

        def begin(index: int) -> Job:
            request.score_from = starts[index]
            return Job(engine, request, _encode(engine, inputs[index]))

        return [job.take_score() for job in _running.run_all(engine, len(inputs), begin, progress)]

    def request(self, url: str, body: Mapping[str, Any]) -> dict[str, Any]:
        """The server's reply to a request for a route such as "/v1/responses", without a socket.

        Defaults are the server's here, and the seed is 0 unless the body has one. Once there are
        adapters, the body's `model` must be one's name or this LLM's.
        """
        (engine, adapted), body = self._engines(), plain(body)
        name = body.get("model") if isinstance(body, dict) else None
        if isinstance(name, str) and name in self._unloaded and name not in adapted:
            raise errors.ArgumentError(f"the adapter {name!r} has been unloaded")
        if url == "/v1/completions" and isinstance(body, dict):
            _refuse_repeats_in_body(engine, body)
        return _ask(engine, url, body, adapted.values())

    def tokenize(
        self,
        prompt: str | Conversation,
        *,
        add_special_tokens: bool = True,
        lora: str | None = None,
        **parameters: Unpack[TemplateParameters],
    ) -> list[int]:
        """The token ids that generate() makes of a text, or chat() of a conversation."""
        prompt, settled = plain(prompt), settle(parameters, TemplateParameters)
        engine = self._engine_for(lora)
        if not isinstance(prompt, str):
            return _encode_chat(engine, _conversations.messages(prompt), settled)
        if parameters:
            raise TypeError(f"{next(iter(parameters))} is for a conversation, not for a text")
        return engine.tokenizer.encode(prompt, add_special_tokens)

    def detokenize(self, token_ids: Sequence[int], *, skip_special_tokens: bool = False) -> str:
        return self._engine.tokenizer.decode(plain(token_ids), skip_special_tokens)

    def load_weights(self, state_dict: StateDict) -> str:
        """Replaces all weights, empties the prefix cache, and returns the new fingerprint.

        The tensors, PyTorch's or NumPy's, have Hugging Face's names, and are copied. The result is
        the model that they would be as a checkpoint on disk, loaded with the same `dtype`. If they
        are refused, the old weights stay. Calls that are under way finish with the old ones.
        Adapters stay, and apply to the new weights.
        """
        self._engine  # noqa: B018 (it raises if there is none)
        if self._config is None:
            raise errors.UnsupportedError("load_weights needs a model with a config.json, not GGUF")
        model = model_from_state_dict(self._config, state_dict, self._model_options)
        check_kind(model, self.name, lib.SB_MODEL_GENERATOR)
        with self._changing:
            engine = self._start(model, self._engine.adapter)
            adapters = {name: old.adapter for name, old in self._adapted.items() if old.adapter}
            self._adapted = {name: engine.adapted(each) for name, each in adapters.items()}
            self._current = engine
        return engine.fingerprint

    def load_adapter(
        self, name: str, adapter: str | os.PathLike[str] | StateDict, *, config: Any = None
    ) -> str:
        """Adds an adapter, or replaces the one of that name, and returns its fingerprint.

        `adapter` is a PEFT folder, a GGUF file or a hub name. Or it is what PEFT's
        get_peft_model_state_dict() gives, which is copied, with its LoraConfig as `config`. If it
        is refused, the old one stays. Calls that are under way finish with the old one.
        """
        engine = self._engine
        if not isinstance(name, str) or name in ("", self.name):
            raise errors.ArgumentError(f"an adapter needs a name of its own, not {name!r}")
        if not isinstance(adapter, str | os.PathLike):
            loaded = _adapters.from_state_dict(engine.model, name, adapter, config)
        elif config is not None:
            raise errors.ArgumentError("config is for tensors: an adapter's files have their own")
        else:
            files = _hub.resolve(adapter)
            loaded = _adapters.from_files(engine.model, self._read_text(files.path), name, files)
        with self._changing:
            adapted = self._engine.adapted(loaded)
            self._adapted = {**self._adapted, name: adapted}
        return adapted.fingerprint

    def unload_adapter(self, name: str) -> None:
        """Releases it, once calls that are under way have finished."""
        self._engine_for(name)
        with self._changing:
            self._unloaded.add(name)
            self._adapted = {other: x for other, x in self._adapted.items() if other != name}

    @property
    def adapters(self) -> dict[str, str]:
        """Their names, each with the fingerprint of its answers."""
        return {name: engine.fingerprint for name, engine in self._adapted.items()}

    @property
    def text_rules(self) -> int:
        """The API's `text_rules`: the number of the rules between text and tokens."""
        return int(lib.SB_TEXT_RULES)

    @property
    def dtype(self) -> str:
        """The type that holds most weights, such as "bf16"."""
        return self._engine.dtype

    @property
    def kernels(self) -> str:
        """The kernel table in use, such as "avx2"."""
        return self._engine.kernels

    def close(self) -> None:
        """Releases the weights and the threads, once calls that are under way have finished."""
        with self._changing:
            self._current = self._tokenizer = self._draft = None
            self._adapted = {}
