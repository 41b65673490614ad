"""The study that the arguments of `api.audit` stand for."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from unlearnscope.errors import UserError, did_you_mean
from unlearnscope.facts import UNASSIGNED
from unlearnscope.runner.in_memory import audited_folders, facts_file, model_folder
from unlearnscope.study import study_file
from unlearnscope.study.checkpoints import CONTROLS
from unlearnscope.study.fields import Table
from unlearnscope.study.options import as_tables
from unlearnscope.study.settings import Study

_LABEL_LENGTH = 80


def check_options(function: str, given: Mapping[str, Any], known: Collection[str]) -> None:
    if unknown := min(given.keys() - set(known), default=None):
        raise TypeError(f"{function}() has no keyword {unknown!r}. {did_you_mean(unknown, known)}")


def audit_study(
    home: Path,
    model: Any,
    tokenizer: Any,
    facts: Mapping[str | None, Any],
    name: str | None,
    options: Mapping[str, Any],
) -> Study:
    """`facts` are by role, or under None if they have a role column. What is in memory goes to `home`."""
    tables = as_tables({key: value for key, value in options.items() if key not in CONTROLS})
    tables["facts"]["files"] = _fact_files(home, facts, optional="benchmark" in tables)
    tables["model"]["audited"], label = audited_folders(home, model, tokenizer)
    tables["model"] |= {part: model_folder(home, options.get(part), tokenizer) for part in CONTROLS}
    study = study_file.check_study({"name": name or f"audit-{label[:_LABEL_LENGTH]}", **tables}, "The audit")
    return study_file.anchored(study, Path.cwd())


def removal_table(
    home: Path, model: Any, tokenizer: Any, facts: Mapping[str, Any], options: Mapping[str, Any]
) -> Table:
    """The same for `api.forget`, whose model is the study's original."""
    tables = as_tables({key: value for key, value in options.items() if key not in CONTROLS})
    paths = {role: facts_file(home, given, role) for role, given in facts.items()}
    if not (paths["forget"] and model):
        raise UserError("Give the model (--model), and the facts or documents to remove from it (--forget).")
    tables["facts"]["files"] = [{"path": path, "role": role} for role, path in paths.items() if path]
    models = {**options, "original": model}
    tables["model"] |= {part: model_folder(home, models.get(part), tokenizer) for part in CONTROLS}
    return dict(tables)


def _fact_files(home: Path, facts: Mapping[str | None, Any], optional: bool) -> list[Table]:
    paths = {
        role: path for role, given in facts.items() if (path := facts_file(home, given, role or "facts"))
    }
    if None in paths and paths.keys() - {None, UNASSIGNED}:
        raise UserError(
            "Give either --facts, or one file for each of --retain, --forget and --unseen; not both."
        )
    missing = ", ".join(f"--{role}" for role in ("retain", "forget") if role not in paths)
    if missing and None not in paths and (paths or not optional):
        raise UserError(f"Give --facts with a role column, or one file for each role. Missing: {missing}.")
    return [{"path": path, "role": role} for role, path in paths.items()]
