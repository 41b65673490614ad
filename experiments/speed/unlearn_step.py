"""Unlearning steps with LoRA, against the same losses in a subclass of transformers' Trainer with peft."""

import copy
import gc
from collections.abc import Iterator, Sequence
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from peft import LoraConfig, get_peft_model
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from transformers import PrinterCallback, Trainer, TrainingArguments

from speed import subjects
from speed.harness import Options, Race
from unlearnscope.lm.model import LanguageModel
from unlearnscope.lm.run.prompts import Encoded
from unlearnscope.lm.trainable import TrainableModel
from unlearnscope.records import Passage
from unlearnscope.study.settings import Unlearning
from unlearnscope.unlearn import methods
from unlearnscope.unlearn.loop import Course, rate_factor, train
from unlearnscope.unlearn.method import Method
from unlearnscope.unlearn.step import Example

ROWS = {"unlearn-step": "gradient-difference", "unlearn-step-npo": "npo"}
BATCH, EPOCHS, SEED = 8, 5, 0
Batch = dict[str, Tensor]


def races(options: Options) -> Iterator[Race]:
    model, epochs = subjects.load_model(options), options.sized(EPOCHS, least=2)
    facts = subjects.worded_facts(subjects.PARTS * 2 * BATCH)
    texts = [model.prompter.encode(Passage(fact.question, fact.answer)) for fact in facts]
    with TemporaryDirectory() as folder:
        warm_up = Sides(
            model, Unlearning(method="npo", weights="lora", epochs=1), texts[:1], texts[1:2], folder
        )
        for call in (warm_up.reset, warm_up.baseline, warm_up.ours):
            call()
        for work, method in ROWS.items():
            settings = Unlearning(method=method, weights="lora", epochs=epochs, batch_size=BATCH)
            for part in subjects.parts(texts):
                sides = Sides(model, settings, part[:BATCH], part[BATCH:], folder)
                yield Race(
                    work,
                    f"{method}, {subjects.PARTS} runs of {epochs} steps on {BATCH} + {BATCH} texts",
                    sides.ours,
                    sides.baseline,
                    lambda ours, expected: np.abs(ours - expected).max() / np.abs(expected).max(),
                    subjects.tolerance(options, 1e-3),
                    target=1.5,
                    repeats=1,
                    reset=sides.reset,
                )


class Sides:
    """Both start from the same adapter and give each step's loss. An epoch is one batch."""

    def __init__(
        self,
        model: LanguageModel,
        settings: Unlearning,
        forget: Sequence[Encoded],
        retain: Sequence[Encoded],
        folder: str,
    ) -> None:
        self.model, self.settings, self.method = model, settings, methods.resolve(settings)
        self.forget, self.retain, self.folder = forget, retain, folder

    def reset(self) -> None:
        gc.unfreeze()
        self.trainable = TrainableModel(copy.deepcopy(self.model), self.settings, SEED)
        rank, epochs = self.settings.lora_rank, self.settings.epochs
        torch.manual_seed(SEED)
        network = get_peft_model(
            copy.deepcopy(self.model.network),
            LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear", task_type="CAUSAL_LM"),
        )
        weights = [weight for weight in network.parameters() if weight.requires_grad]
        optimizer = torch.optim.AdamW(
            weights, self.method.learning_rate, (0.9, 0.95), weight_decay=0, fused=True
        )
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: rate_factor(step, epochs))
        arguments = TrainingArguments(
            self.folder,
            per_device_train_batch_size=BATCH,
            num_train_epochs=epochs,
            use_cpu=self.model.device.type == "cpu",
            logging_steps=1,
            save_strategy="no",
            disable_tqdm=True,
            remove_unused_columns=False,
        )
        arguments._n_gpu = min(arguments.n_gpu, 1)  # or Trainer would spread each batch over every GPU
        self.trainer = UnlearningTrainer(
            network,
            arguments,
            data_collator=lambda pairs: {
                "forget": collate([forget for forget, _ in pairs]),
                "retain": collate([retain for _, retain in pairs]),
            },
            train_dataset=list(zip(self.forget, self.retain, strict=True)),
            optimizers=(optimizer, schedule),
        )
        self.trainer.method = self.method
        self.trainer.remove_callback(PrinterCallback)
        gc.collect()
        gc.freeze()  # Trainer collects garbage as it starts, which is no part of a step

    def ours(self) -> np.ndarray:
        loss = self.method.with_settings
        course = Course(loss, list(map(Example, self.retain)), list(map(Example, self.forget)))
        log = train(self.trainable, course, self.settings, self.method.learning_rate, SEED)
        return log["loss"].to_numpy()[1:]

    def baseline(self) -> np.ndarray:
        self.trainer.train()
        return np.array([entry["loss"] for entry in self.trainer.state.log_history if "loss" in entry])


class UnlearningTrainer(Trainer):
    method: Method

    def compute_loss(self, model: Any, inputs: dict[str, Batch], **_: Any) -> Tensor:
        forget, forget_lengths = summed_nll(model, inputs["forget"])
        if self.method.function_name == "npo":
            with torch.no_grad(), model.disable_adapter():
                reference = summed_nll(model, inputs["forget"])[0]
            beta = self.method.settings["beta"]
            forgetting = -2 / beta * functional.logsigmoid(beta * (forget - reference)).mean()
        else:
            forgetting = -(forget / forget_lengths).mean()
        retain, retain_lengths = summed_nll(model, inputs["retain"])
        return forgetting + self.method.settings["alpha"] * (retain / retain_lengths).mean()


def collate(texts: Sequence[Encoded]) -> Batch:
    ids = pad_sequence([torch.tensor(text.ids) for text in texts], True, -100)
    unscored = torch.arange(ids.shape[1]) < torch.tensor([text.start for text in texts])[:, None]
    return {"ids": ids.clamp(min=0), "mask": (ids >= 0).long(), "labels": ids.masked_fill(unscored, -100)}


def summed_nll(model: Any, batch: Batch) -> tuple[Tensor, Tensor]:
    """Each text's loss over its scored span, and that span's length."""
    logits = model(input_ids=batch["ids"], attention_mask=batch["mask"], use_cache=False).logits.float()
    targets = functional.pad(batch["labels"][:, 1:], (0, 1), value=-100)
    losses = functional.cross_entropy(logits.flatten(0, 1), targets.flatten(), reduction="none")
    return losses.view_as(targets).sum(1), (targets >= 0).sum(1)
