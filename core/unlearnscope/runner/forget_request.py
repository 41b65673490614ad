"""The study that a request to forget stands for, after every check that needs no model."""

from pathlib import Path

from unlearnscope.errors import UserError
from unlearnscope.facts import ROLES
from unlearnscope.runner.destinations import check_destinations
from unlearnscope.runner.jobs import StudyRequest
from unlearnscope.runner.running import checked_facts
from unlearnscope.runner.weights_export import check_is_free
from unlearnscope.stages.study_facts import load_facts
from unlearnscope.store import Store
from unlearnscope.study import study_file
from unlearnscope.study.fields import Table
from unlearnscope.study.removal import Removal, first_attempt, suitable_methods
from unlearnscope.study.training_settings import Unlearning
from unlearnscope.unlearn.methods import resolve

DEFAULT_NAME = "forget"


def forget_request(
    store: Store, table: Table, output: Path, method: str | None, retain_is_whole: bool, reveal: bool
) -> StudyRequest:
    """`table` is a study's, with the model as its original. It gains an [[unlearn]] entry for each method."""
    output = output.expanduser().absolute()
    check_destinations(store, [output])
    check_is_free(output)
    audit = {"effort": "full", "full_on_original": False, **table.get("audit", {})}
    if audit["effort"] == "quick":
        raise UserError("A quick audit can never clear a model. Choose the effort standard or full.")
    study = study_file.anchored(study_file.check_study(table | {"audit": audit}, "The request"), Path.cwd())
    facts = load_facts(study.facts, study.seed).facts
    people = {role: len({fact.identity for fact in facts if fact.role == role}) for role in ROLES}
    if retain_is_whole and not people["retain"]:
        raise UserError("--retain-is-whole speaks of a retain file. Give it (--retain).")
    entries = [
        first_attempt(name, resolve(Unlearning(method=name)).from_base, facts)
        for name in suitable_methods(method, bool(study.model.base), retain_is_whole)
    ]
    folds = min(study.audit.folds, *(count for count in people.values() if count))
    changes = {
        "unlearn": tuple(entries),
        "facts": study.facts.model_copy(update={"invent_unseen": not people["unseen"]}),
        "audit": study.audit.model_copy(update={"folds": max(folds, 2)}),
    }
    study = study_file.anchored(study.model_copy(update=changes), Path.cwd())
    checked_facts(study)
    return StudyRequest(settings=study, removal=Removal(output=str(output), reveal=reveal))
