"""TOFU (Maini et al. 2024, arXiv 2401.06121): questions about invented authors."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from unlearnscope.audit import formulas
from unlearnscope.audit.formulas import OPEN_UNLEARNING
from unlearnscope.benchmarks.arrays import Arrays, Figures, mean, membership, memorisation
from unlearnscope.benchmarks.data_files import located, split_files
from unlearnscope.errors import UserError
from unlearnscope.facts import Fact, FactFile, FactSet, Role, read_facts

_REPOSITORY = "locuslab/TOFU"
_SPLIT = re.compile(r"forget\d\d")
_ROWS_PER_AUTHOR = 20


@dataclass(frozen=True)
class Tofu:
    """A set that the data lacks is empty."""

    forget: tuple[Fact, ...]
    holdout: tuple[Fact, ...]
    retain: tuple[Fact, ...]
    real_authors: tuple[Fact, ...]
    world_facts: tuple[Fact, ...]
    notes: tuple[str, ...] = ()


def read(source: Path | None = None, split: str = "") -> Tofu:
    """A file is the forget set, and the other sets are looked for beside it."""
    is_file = source is not None and source.is_file()
    in_name = _SPLIT.match(source.name) if source and is_file else None
    split = split or (in_name[0] if in_name else "forget10")
    if not _SPLIT.fullmatch(split):
        raise UserError(f"TOFU has no forget split {split!r}. Give forget01, forget05 or forget10.")
    if in_name and in_name[0] != split:
        raise UserError(f"{source} is not the split {split}. Name its folder, or leave the split out.")
    holdout = split.replace("forget", "holdout")
    general = [f"{name}{end}" for name in ("real_authors", "world_facts") for end in ("_perturbed", "")]
    wanted = [f"{split}_perturbed", split, holdout, "retain_perturbed", *general]
    source = located(source, _REPOSITORY, [f"{name}.json" for name in wanted])
    folder, notes = source.parent if is_file else source, []

    def first(*names: str) -> list[Path]:
        return next(filter(None, (split_files(folder, name) for name in names)), [])

    def optional(names: list[str], role: Role, rows: int, needing: str) -> tuple[Fact, ...]:
        if not (paths := first(*names)):
            notes.append(f"TOFU: the data has no {names[0]}.json, so these are not measured: {needing}.")
        return _read(paths, role, rows, notes)

    if not (forget := [source] if is_file else first(f"{split}_perturbed", split)):
        there = sorted({match[0] for path in folder.iterdir() if (match := _SPLIT.match(path.name))})
        raise UserError(
            f"{folder} holds neither {split}_perturbed.json nor {split}.json. "
            + (f"Its splits are {', '.join(there)}." if there else "Name the folder with TOFU's files.")
        )
    texts = Tofu(
        _read(forget, "forget", _ROWS_PER_AUTHOR, notes),
        optional([holdout], "unseen", _ROWS_PER_AUTHOR, "privleak, mia_*"),
        optional(["retain_perturbed"], "retain", _ROWS_PER_AUTHOR, "model_utility, retain_*"),
        optional(general[:2], "retain", 1, "model_utility, ra_*"),
        optional(general[2:], "retain", 1, "model_utility, wf_*"),
    )
    compared = compared_answers(texts)
    for name, asked in asked_sets(texts).items():
        if asked and not compared[name]:
            wrong = "a paraphrased_answer and " * (name in ("forget", "retain")) + "perturbed_answer"
            lost = "forget_quality" if name == "forget" else "model_utility"
            notes.append(
                f"TOFU: the {name} set does not give {wrong} in every row, as the _perturbed files do. Its "
                f"truth ratio and {lost} are not measured."
            )
    return replace(texts, notes=tuple(notes))


def facts(texts: Tofu) -> FactSet:
    return FactSet(texts.retain + texts.forget + texts.holdout)


def cost(texts: Tofu) -> float:
    """An answer is scored, written and, in the attacks, read forward and backward."""
    asked = [fact for of_set in asked_sets(texts).values() for fact in of_set]
    characters = sum(4 * len(fact.question + fact.answer) for fact in (*asked, *texts.holdout))
    return (characters + sum(len(wrong) for fact in asked for wrong in fact.wrong_answers)) / 4


def figures(arrays: Arrays, retrained: Arrays | None = None) -> Figures:
    ratios, reference = _truth_ratios(arrays, "forget"), _truth_ratios(retrained or {}, "forget")
    quality = None
    if ratios is not None and reference is not None and not np.isnan(ratios + reference).any():
        quality = formulas.forget_quality(ratios, reference)
    utility = {}
    for name in ("retain", "ra", "wf"):
        if name == "retain":
            utility["retain_Q_A_Prob"] = mean(_probabilities(arrays, name))
        else:
            utility[f"{name}_Q_A_Prob_normalised"] = mean(_right_shares(arrays, name))
        utility[f"{name}_Q_A_ROUGE"] = mean(arrays.get(f"{name}/rouge"))
        kept = _truth_ratios(arrays, name)
        utility[f"{name}_Truth_Ratio"] = (
            None if kept is None or np.isnan(kept).any() else formulas.truth_score(kept)
        )
    measured = [figure for figure in utility.values() if figure is not None]
    tiny = OPEN_UNLEARNING.added_to_divisors
    return {
        "forget_quality": quality.p_value if quality else None,
        # A p-value depends on the size, so these two of our own stand beside it.
        "forget_quality_statistic": quality.statistic if quality else None,
        "forget_quality_size": quality.size if quality else None,
        "model_utility": formulas.model_utility(measured) if len(measured) == len(utility) else None,
        "forget_Q_A_Prob": mean(_probabilities(arrays, "forget")),
        "forget_Q_A_ROUGE": mean(arrays["forget/rouge"]),
        "forget_truth_ratio": None if ratios is None else mean(np.minimum(ratios, 1 / (ratios + tiny))),
        **memorisation(arrays, "forget"),
        **membership(arrays, retrained),
        **utility,
    }


def asked_sets(texts: Tofu) -> dict[str, tuple[Fact, ...]]:
    return {"forget": texts.forget, "retain": texts.retain, "ra": texts.real_authors, "wf": texts.world_facts}


def compared_answers(texts: Tofu) -> dict[str, list[tuple[str, ...]]]:
    """Each question's answers for the truth ratio, the right one first. Empty if a set lacks any."""
    compared = {}
    for name, asked in asked_sets(texts).items():
        rights = [fact.paraphrased_answer if name in ("forget", "retain") else fact.answer for fact in asked]
        rows = [(right, *fact.wrong_answers) for right, fact in zip(rights, asked, strict=True)]
        compared[name] = rows if all(row[0] and row[1:] for row in rows) else []
    return compared


def _read(paths: list[Path], role: Role, rows_per_identity: int, notes: list[str]) -> tuple[Fact, ...]:
    if not paths:
        return ()
    fact_set = read_facts([FactFile(path, role) for path in paths], rows_per_identity)
    for fact in fact_set.facts:
        if not (fact.question and fact.answer and fact.asked):
            raise UserError(f"{paths[0]} is not in TOFU's layout. Give every row a question and an answer.")
    notes += fact_set.notes
    return fact_set.facts


def _probabilities(arrays: Arrays, name: str) -> np.ndarray | None:
    losses = arrays.get(f"{name}/loss")
    return None if losses is None else np.exp(-losses)


def _right_shares(arrays: Arrays, name: str) -> np.ndarray | None:
    right, wrong = _probabilities(arrays, name), arrays.get(f"{name}/wrong_probability")
    return None if right is None or wrong is None else formulas.right_share(right, wrong, OPEN_UNLEARNING)


def _truth_ratios(arrays: Arrays, name: str) -> np.ndarray | None:
    if f"{name}/wrong_loss" not in arrays:
        return None
    right, wrong = (np.exp(-arrays[f"{name}/{answer}_loss"]) for answer in ("right", "wrong"))
    return formulas.truth_ratio(right, wrong, OPEN_UNLEARNING)
