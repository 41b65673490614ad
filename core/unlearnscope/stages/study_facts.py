"""A study's facts, read or generated, and the record of where everything came from."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, replace
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from unlearnscope.benchmarks import BENCHMARKS, Texts
from unlearnscope.errors import UserError
from unlearnscope.facts import (
    UNASSIGNED,
    Fact,
    FactFile,
    FactSet,
    UnassignedRow,
    check_auditable,
    facts_of,
    read_facts,
    synthetic,
)
from unlearnscope.facts.read.documents import WINDOW_CHARACTERS, in_windows
from unlearnscope.facts.templates import Wordings
from unlearnscope.findings.measurements import ChosenPrompt
from unlearnscope.records import Passage, StageResult
from unlearnscope.store.study_record import InventedUnseen, Provenance
from unlearnscope.study.settings import Benchmark, Facts, Study

_PACKAGES = ("unlearnscope", "torch", "transformers", "peft", "numpy", "faker")
_FITS_ANY_CONTEXT = 100  # characters


def load_facts(origin: Facts, seed: int) -> FactSet:
    """As they are generated or read, whether or not they can be audited."""
    if origin.generate:
        return synthetic.generate(**origin.generate.model_dump(), seed=seed)
    if origin.patients:
        return synthetic.patients(**origin.patients.model_dump(), seed=seed)
    if origin.known:
        return synthetic.known_candidates(origin.known.forget, seed=seed)
    files = [
        FactFile(
            Path(f.path),
            f.role,
            f.identities,
            f.facts_per_identity,
            columns=origin.columns,
            encoding=origin.encoding,
        )
        for f in origin.files
    ]
    return read_facts(files, origin.rows_per_identity)


def benchmark_texts(asked: Benchmark) -> Texts:
    return BENCHMARKS[asked.name].read(Path(asked.data) if asked.data else None, asked.split or "")


def study_wordings(study: Study) -> Wordings:
    given = synthetic.known_wordings() if study.facts.known else {}
    attributes = {**given, **study.wordings}
    return Wordings({name: {**given.get(name, {}), **study.wordings.get(name, {})} for name in attributes})


def study_facts(study: Study) -> FactSet:
    """With every question and answer worded."""
    loaded = _own_or_benchmarks(study)
    # Unlearning can fall back on general text, but teaching and a plain audit need facts that must stay.
    check_auditable(
        loaded, optional=["unseen", "retain"] if study.unlearn and not study.teach else ["unseen"]
    )
    complete = study_wordings(study).complete
    facts, notes = tuple(map(complete, loaded.facts)), loaded.notes
    unassigned = tuple(replace(row, facts=tuple(map(complete, row.facts))) for row in loaded.unassigned)
    if unanswered := sum(not fact.answer for fact in facts):
        lack = f"{unanswered} of the {len(facts)} facts have no answer"
        if study.teach or study.unlearn:
            raise UserError(f"{lack}, and training needs one. Add an answer or value column.")
        notes += (f"{lack}, so only the question view is audited and recall is not measured.",)
    return FactSet(facts, notes, loaded.system, unassigned)


def with_strangers(study: Study, given: FactSet) -> tuple[FactSet, synthetic.Strangers | None]:
    """With invented unseen facts, if the study asks for them and they can be made."""
    if not study.facts.invent_unseen:
        return given, None
    if "unseen" in given.role_counts():
        raise UserError("The facts have unseen ones already. Leave out --invent-unseen.")
    forget, others = (
        [fact for fact in given.facts if (fact.role == "forget") == is_forget] for is_forget in (True, False)
    )
    try:
        made = synthetic.invented_strangers(forget, others, study.seed)
    except UserError as error:
        return replace(given, notes=(*given.notes, f"No unseen facts were invented. {error}")), None
    return replace(given, facts=(*given.facts, *made.facts), notes=(*given.notes, *made.notes)), made


def _own_or_benchmarks(study: Study) -> FactSet:
    if not (asked := study.benchmark):
        return load_facts(study.facts, study.seed)
    texts = benchmark_texts(asked)
    fact_set = (
        load_facts(study.facts, study.seed) if study.facts.stated else BENCHMARKS[asked.name].facts(texts)
    )
    return replace(fact_set, notes=(*fact_set.notes, *texts.notes))


def may_not_fit(facts: Iterable[Fact]) -> list[Passage]:
    running = (fact.passage for fact in facts if not fact.asked and fact.answer)
    return [passage for passage in running if len(passage.context + passage.target) > _FITS_ANY_CONTEXT]


def fitted(whole: FactSet, tests: Sequence[Callable[[Passage], bool]]) -> FactSet:
    """If one document is too long for a model, all are cut alike: else length might tell the roles apart."""
    if width := _fitting_width(whole.facts, tests):
        note = (
            f"Some documents are longer than the model's context, so all were cut into windows of about "
            f"{width} characters. A document's windows share its identity."
        )
        whole = replace(whole, facts=_cut(whole.facts, width), notes=(*whole.notes, note))

    def fitted_row(row: UnassignedRow) -> UnassignedRow:
        """Cut like the others, and further if it must be. It changes no other fact."""
        return replace(row, facts=_cut(row.facts, _fitting_width(row.facts, tests, width)) or row.facts)

    return replace(whole, unassigned=tuple(map(fitted_row, whole.unassigned)))


def _fitting_width(
    facts: Sequence[Fact], tests: Sequence[Callable[[Passage], bool]], width: int | None = None
) -> int | None:
    """Of windows, from `width` down. None stands for whole documents."""
    while (narrower := width // 2 if width else WINDOW_CHARACTERS) >= _FITS_ANY_CONTEXT / 2 and not all(
        fits(passage) for passage in may_not_fit(_cut(facts, width)) for fits in tests
    ):
        width = narrower
    return width


def _cut(facts: Sequence[Fact], width: int | None) -> tuple[Fact, ...]:
    return tuple(in_windows(facts, width) if width else facts)


def check_predictable(study: Study, facts: FactSet) -> None:
    if not facts.unassigned:
        return
    if "unseen" not in facts.role_counts():
        raise UserError(
            "To predict roles, the classifier needs facts of all three, and there are no unseen ones. "
            "Give some, or let --invent-unseen make them, or leave out the unassigned facts."
        )
    only_with_answers = "question" not in study.audit.views and all(fact.answer for fact in facts.facts)
    if only_with_answers and not all(fact.answer for fact in facts_of(facts.unassigned)):
        raise UserError(
            "Some unassigned facts have no answer, so their roles are predicted from questions. "
            'Add "question" to views under [audit].'
        )


def contents(facts: Sequence[Fact]) -> list[tuple[Any, ...]]:
    """What a measurement depends on. Roles are no part of it, so relabelling measures nothing again."""
    return [(fact.question, fact.answer, fact.name, fact.value, fact.aliases, fact.asked) for fact in facts]


def provenance(
    study: Study, facts: FactSet, strangers: synthetic.Strangers | None, prompt: ChosenPrompt
) -> Provenance:
    return Provenance(
        seed=study.seed,
        models={checkpoint.name: checkpoint.given for checkpoint in study.checkpoints if checkpoint.given},
        data=[Path(file.path).name for file in study.facts.files] or [_origin(study)],
        choice_files=[Path(file).name for file in study.audit.choice_files],
        facts=len(facts.facts),
        identities=facts.identity_count(),
        roles=facts.role_counts(),
        notes=list(facts.notes),
        versions={package: version(package) for package in _PACKAGES},
        prompt=prompt,
        strangers=InventedUnseen.model_validate(strangers, from_attributes=True) if strangers else None,
    )


def _origin(study: Study) -> str:
    if study.benchmark and not study.facts.stated:
        return f"{study.benchmark.name.upper()} {study.benchmark.split or ''}".strip()
    return "common knowledge" if study.facts.known else "generated"


def facts_as_stored(facts: Sequence[Fact]) -> StageResult:
    table = pd.DataFrame([{**asdict(fact), "wrong_answers": list(fact.wrong_answers)} for fact in facts])
    # The store's table has no columns for these, and few facts have them.
    summary = {
        "aliases": _by_row(table.pop("aliases")),
        "running_text": [row for row, asked in enumerate(table.pop("asked")) if not asked],
    }
    if more := _by_row(table.pop("more_paraphrases")):
        summary["more_paraphrases"] = more
    return StageResult(summary, {"facts": table})


def stored_facts(stored: StageResult) -> tuple[Fact, ...]:
    rows: Sequence[Any] = stored.tables["facts"].to_dict("records")
    running_text = set(stored.summary["running_text"])
    # A masked study has neither.
    aliases, more = stored.summary.get("aliases", {}), stored.summary.get("more_paraphrases", {})
    return tuple(
        Fact(
            **{**row, "wrong_answers": tuple(row["wrong_answers"])},
            aliases=tuple(aliases.get(str(place), ())),
            asked=place not in running_text,
            more_paraphrases=tuple(more.get(str(place), ())),
        )
        for place, row in enumerate(rows)
    )


def unassigned_as_stored(rows: Sequence[UnassignedRow]) -> StageResult:
    stored = facts_as_stored([fact for row in rows for fact in row.facts])
    summary = {
        **stored.summary,
        "sizes": [len(row.facts) for row in rows],
        "ids": [row.id for row in rows],
        "spellings": [row.identity for row in rows],
    }
    return StageResult(summary, {"facts": stored.tables["facts"].assign(role=UNASSIGNED)})


def stored_unassigned(stored: StageResult) -> tuple[UnassignedRow, ...]:
    facts = (replace(fact, role=None) for fact in stored_facts(stored))
    parts = [tuple(islice(facts, size)) for size in stored.summary["sizes"]]
    # A masked study has neither.
    ids = stored.summary.get("ids") or [f"[row {number}]" for number in range(1, len(parts) + 1)]
    spellings = stored.summary.get("spellings") or [part[0].identity for part in parts]
    return tuple(map(UnassignedRow, ids, spellings, parts))


def _by_row(column: pd.Series) -> dict[str, list[str]]:
    return {str(row): list(texts) for row, texts in enumerate(column) if texts}
