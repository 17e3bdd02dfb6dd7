"""CausalLM under transformers' Trainer and PEFT, and the folders that it saves for them."""

import json
import shutil

import pytest
from cli_helpers import edit_json
from forward_pass import load_reference
from mock_hub import NAME, contents
from tiny_models import write_model

torch, peft = map(pytest.importorskip, ("torch", "peft"))

import transformers  # noqa: E402

from samebits import LLM, errors  # noqa: E402
from samebits.torch import CausalLM  # noqa: E402

pytestmark = pytest.mark.peer

IDS = torch.randint(1, 256, (8, 12), generator=torch.Generator().manual_seed(0))


@pytest.fixture(autouse=True)
def one_thread_and_no_telemetry(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
    torch.set_num_threads(1)


def lora():
    return peft.LoraConfig(r=2, target_modules="all-linear", init_lora_weights=False)


@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_the_trainer_logs_what_it_does_for_transformers(tiny, tmp_path, smoothing):
    rows = [
        {"input_ids": ids, "labels": ids.masked_fill(torch.arange(12) <= i, -100)}
        for i, ids in enumerate(IDS)
    ]
    settings = {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 2, "max_steps": 2}
    settings |= {"label_smoothing_factor": smoothing, "use_cpu": True, "report_to": "none"}
    logs = []
    for model in CausalLM.from_pretrained(tiny, dtype="f32"), load_reference(tiny):
        args = transformers.TrainingArguments(str(tmp_path), save_strategy="no", **settings)
        trainer = transformers.Trainer(model, args, train_dataset=rows, eval_dataset=rows)
        logs.append([trainer.train().training_loss, trainer.evaluate().get("eval_loss")])
    assert logs[0] == pytest.approx(logs[1], rel=1e-4)


def test_a_checkpoint_is_whole_after_the_original_is_gone(tiny, tmp_path):
    """The Trainer removes old checkpoints, which a model may have come from."""
    policy = CausalLM.from_pretrained(shutil.copytree(tiny, tmp_path / "old"))
    shutil.rmtree(tmp_path / "old")
    policy.save_pretrained(tmp_path / "new")
    assert LLM(tmp_path / "new", threads=1).fingerprint == LLM(tiny, threads=1).fingerprint


@pytest.mark.parametrize("order", [1, -1], ids=["model-first", "tokenizer-first"])
def test_a_tokenizer_that_is_saved_beside_the_model_stays_as_it_is(tmp_path, order):
    folder, saved = write_model(tmp_path / "start"), tmp_path / "end"
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    edit_json(folder / "tokenizer_config.json", added_tokens_decoder={})
    (folder / "special_tokens_map.json").write_text(json.dumps({"eos_token": tokenizer.eos_token}))
    tokenizer.eos_token, tokenizer.chat_template = "<|im_start|>", "mine"
    for each in [CausalLM.from_pretrained(folder), tokenizer][::order] * 2:
        each.save_pretrained(saved)
    found = transformers.AutoTokenizer.from_pretrained(saved)
    assert (found.eos_token, found.chat_template) == ("<|im_start|>", "mine")


def test_another_models_tokenizer_is_replaced(tiny, tmp_path):
    write_model(tmp_path, "qwen2", template="theirs")
    CausalLM.from_pretrained(tiny).save_pretrained(tmp_path)
    chat = [{"role": "user", "content": "Hello"}]
    assert LLM(tmp_path, threads=1).tokenize(chat) == LLM(tiny, threads=1).tokenize(chat)


def test_a_new_generation_config_has_the_end_token(tmp_path):
    folder = write_model(tmp_path, eos_token_id=7)
    (folder / "generation_config.json").unlink(missing_ok=True)
    policy = CausalLM.from_pretrained(folder)
    policy.generation_config.pad_token_id = 9  # as TRL's trainers do
    policy.save_pretrained(folder)
    saved = transformers.GenerationConfig.from_pretrained(folder)
    assert (saved.eos_token_id, saved.pad_token_id) == (7, 9)


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_an_adapter_is_merged_before_its_base_is_saved(tmp_path, family):
    policy = CausalLM.from_pretrained(write_model(tmp_path, family))
    adapted = peft.get_peft_model(policy, lora())
    logits = adapted(IDS).logits
    with pytest.raises(errors.UnsupportedError, match="merge_and_unload"):
        policy.save_pretrained(tmp_path)
    adapted.merge_and_unload().save_pretrained(tmp_path)
    for model in CausalLM.from_pretrained(tmp_path), load_reference(tmp_path):
        assert torch.allclose(model(IDS).logits, logits, atol=1e-3)


def test_an_adapter_that_transformers_added_is_saved_as_one(tiny, tmp_path):
    policy = CausalLM.from_pretrained(tiny, dtype="f32")
    policy.add_adapter(lora())
    policy.save_pretrained(tmp_path)
    (score,) = LLM(tmp_path, dtype="f32", threads=1).score(IDS[:1].tolist(), logits=True)
    assert policy(IDS[:1]).logits[0, :-1].detach().numpy().tobytes() == score.logits.tobytes()


def test_pefts_usual_loader_takes_an_adapter_that_was_given_no_task(tiny, tmp_path):
    adapted = peft.get_peft_model(CausalLM.from_pretrained(tiny, dtype="f32"), lora())
    adapted.save_pretrained(tmp_path)
    stock = peft.AutoPeftModelForCausalLM.from_pretrained(tmp_path, dtype=torch.float32)
    assert torch.allclose(stock(IDS).logits, adapted(IDS).logits, atol=1e-3)
    with pytest.raises(errors.UnsupportedError, match=r"PeftModel\.from_pretrained"):
        CausalLM.from_pretrained(tmp_path)
    with pytest.raises(TypeError, match=r"peft_config\['default'\]"):
        LLM(tiny, threads=1).load_adapter("a", {}, config=adapted.peft_config)


def test_a_saved_adapter_names_the_revision_of_its_base(hub, tiny, tmp_path):
    commit = hub.publish(contents(tiny), branch="old")
    policy = CausalLM.from_pretrained(NAME, revision=commit)
    adapted = peft.get_peft_model(policy, lora())
    adapted.save_pretrained(tmp_path / "a", save_embedding_layers=False)  # or it asks the hub
    expected = LLM(tiny, threads=1, lora={"a": tmp_path / "a"}).adapters["a"]
    assert LLM(tmp_path / "a", threads=1).fingerprint == expected


def test_the_vocabulary_is_not_resized(tiny):
    policy = CausalLM.from_pretrained(tiny)
    assert policy.resize_token_embeddings(policy.vocabulary_size) is policy.get_input_embeddings()
    with pytest.raises(errors.UnsupportedError, match="resize_token_embeddings"):
        policy.resize_token_embeddings(policy.vocabulary_size + 1)
