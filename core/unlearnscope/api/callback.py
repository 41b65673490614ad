"""Audit a model while transformers' Trainer unlearns it."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from unlearnscope.api.audit_study import audit_study, check_options
from unlearnscope.errors import UserError
from unlearnscope.findings import LEAKS
from unlearnscope.findings.results import CheckpointFindings
from unlearnscope.lm.load.borrowing import TrainerCallback, log_through_trainer, number_format, unwrapped
from unlearnscope.lm.load.exact_arithmetic import keeping_precision
from unlearnscope.runner.jobs import JobBoard
from unlearnscope.runner.running import checked_facts
from unlearnscope.runner.training_sweep import TrainingSweep
from unlearnscope.store import Store
from unlearnscope.study.options import OPTIONS

_CHOSEN_HERE = ("effort", "precision")


class AuditCallback(TrainerCallback):
    """Runs the quick audit before the first step, `every` so many steps, and after the last.

    The figures go to the Trainer's loggers under audit/. When training ends the steps are stored as one
    sweep, whose name is then in `study`. `facts` has a role column; the other keywords are those of `audit`.
    """

    def __init__(
        self,
        facts: Any,
        every: int = 100,
        *,
        tokenizer: Any = None,
        name: str | None = None,
        home: str | Path | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(every, int) or every < 1:
            raise UserError(f"every is a number of steps, 1 or more, and not {every!r}.")
        check_options("AuditCallback", options, [name for name in OPTIONS if name not in _CHOSEN_HERE])
        self._every, self._tokenizer, self._name, self._store = every, tokenizer, name, Store(home)
        self._sweep: TrainingSweep | None = None
        self._audited_step: int | None = None
        self.study: str | None = None
        with _leaving_no_mark():
            options |= {"effort": "quick"}
            self._settings = audit_study(self._store.home, "model", None, {None: facts}, name, options)
            checked_facts(self._settings)

    def on_train_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if args.fsdp or args.deepspeed:
            raise UserError("With FSDP or DeepSpeed no process holds the whole model. Audit its saved steps.")
        if not state.is_world_process_zero:
            return
        network, tokenizer = unwrapped(given["model"]), self._tokenizer or given.get("processing_class")
        if tokenizer is None:
            raise UserError("AuditCallback needs the tokenizer: pass tokenizer=, or give it to the Trainer.")
        model = self._settings.model.model_copy(update={"precision": number_format(network)})
        name = self._name or self._free_name()
        study = self._settings.model_copy(update={"name": name, "model": model})
        self._sweep, self._audited_step = TrainingSweep(self._store, study, network, tokenizer), None
        self._planned_name = name
        self._audit(args, state, control)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.global_step % self._every == 0 or control.should_training_stop:
            self._audit(args, state, control)

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if not args.load_best_model_at_end:  # else the weights are no longer those of this step
            self._audit(args, state, control)
        if self._sweep:
            with _leaving_no_mark():
                self._sweep.save()
            self.study, self._sweep = self._planned_name, None

    def _audit(self, args: Any, state: Any, control: Any) -> None:
        if self._sweep and state.global_step != self._audited_step:
            self._audited_step = state.global_step
            with _leaving_no_mark():
                findings = self._sweep.audit(state.global_step)
            log_through_trainer(args, state, control, flat_figures(findings))

    def _free_name(self) -> str:
        unnamed = self._settings.model_copy(update={"name": "training"})
        return JobBoard(self._store).with_free_names([unnamed], unnamed.name)[0].name


def flat_figures(findings: CheckpointFindings) -> dict[str, float]:
    figures = {f"{role}_recall": share.value for role, share in findings.recall.items() if share}
    figures |= {"perplexity": findings.perplexity}
    figures |= {f"auc/{row.attack}": row.auc.value for row in findings.attacks}
    figures |= {"leak_found": findings.verdict in LEAKS}
    return {f"audit/{name}": float(value) for name, value in figures.items()}


@contextmanager
def _leaving_no_mark() -> Iterator[None]:
    """The training goes on with the random numbers and the arithmetic that it would have had."""
    python, numpy = random.getstate(), np.random.get_state()
    devices = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    try:
        with torch.random.fork_rng(devices), keeping_precision():
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
