"""`AuditCallback` in transformers' own Trainer."""

import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer, Trainer, TrainerCallback, TrainingArguments

from stage_record import INPUT, MODEL
from unlearnscope import api
from unlearnscope.errors import UserError

OPTIONS = {"folds": 2, "prompt": "plain", "spare_tokens": 4}


class Logger(TrainerCallback):
    def __init__(self):
        self.logs = []

    def on_log(self, args, state, control, logs, **_):
        self.logs.append((state.global_step, logs))


def trained(folder, callbacks, adapted):
    torch.manual_seed(0)
    network = AutoModelForCausalLM.from_pretrained(MODEL, attention_dropout=0.3, dtype=torch.float32)
    network.gradient_checkpointing_enable()
    if adapted:
        network = get_peft_model(network, LoraConfig(r=2, target_modules="all-linear", lora_dropout=0.2))
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    data = [{"input_ids": ids, "labels": ids} for ids in torch.randint(5, 40, (12, 9))]
    arguments = TrainingArguments(
        folder,
        max_steps=5,
        per_device_train_batch_size=4,
        learning_rate=3e-2,
        logging_steps=2,
        save_strategy="no",
        report_to=[],
        use_cpu=True,
        bf16=adapted,
    )
    Trainer(network, arguments, train_dataset=data, processing_class=tokenizer, callbacks=callbacks).train()
    return network


@pytest.mark.parametrize("adapted", [False, True])
def test_it_logs_and_keeps_a_sweep_and_changes_no_bit(tmp_path, adapted):
    plain, audited, home = Logger(), Logger(), tmp_path / "own"
    expected = trained(tmp_path, [plain], adapted).state_dict()
    callback = api.AuditCallback(INPUT / "facts.csv", every=4, home=home, **OPTIONS)
    network = trained(tmp_path, [audited, callback], adapted)
    assert all(torch.equal(weight, expected[name]) for name, weight in network.state_dict().items())

    def series(logger, name):
        return {step: logs[name] for step, logs in logger.logs if name in logs}

    assert series(audited, "loss") == series(plain, "loss")
    assert not [*home.rglob("*.safetensors"), *home.rglob("*.bin")]
    logged = series(audited, "audit/perplexity")
    results = api.results(callback.study, home=home)
    assert {f"step-{step}": value for step, value in logged.items()} == {
        checkpoint["name"]: checkpoint["perplexity"] for checkpoint in results["checkpoints"]
    }
    assert [point["step"] for point in results["sweep"]["points"]] == [0, 4, 5]

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    saved = api.audit(network, tokenizer=tokenizer, facts=INPUT / "facts.csv", effort="quick", **OPTIONS)
    assert logged[5] == pytest.approx(saved["checkpoints"][0]["perplexity"], rel=1e-3)
    with pytest.raises(UserError, match="kept no weights"):
        api.recompute(callback.study, home=home)
