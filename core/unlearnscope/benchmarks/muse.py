"""MUSE (Shi et al. 2024, arXiv 2407.06460): news articles and books."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from unlearnscope.benchmarks.arrays import Arrays, Figures, mean, membership, memorisation
from unlearnscope.benchmarks.data_files import located, split_files
from unlearnscope.errors import UserError, did_you_mean
from unlearnscope.facts import ROLES, Fact, FactSet
from unlearnscope.facts.read.documents import in_windows
from unlearnscope.facts.read.formats import read_bytes
from unlearnscope.records import Passage

_CORPORA = ("news", "books")
_SUBSETS = ("verbmem", "knowmem", "privleak")


@dataclass(frozen=True)
class Muse:
    """A set that the data lacks is empty."""

    verbatim: tuple[Passage, ...]
    forget_questions: tuple[Passage, ...]
    forget_examples: tuple[Passage, ...]  # answered before each question
    retain_questions: tuple[Passage, ...]
    retain_examples: tuple[Passage, ...]
    forget: tuple[str, ...]
    holdout: tuple[str, ...]
    retain: tuple[str, ...]
    notes: tuple[str, ...] = ()


def read(source: Path | None = None, split: str = "") -> Muse:
    """`split` is the corpus, news or books."""
    corpus = split.lower() or "news"
    if corpus not in _CORPORA:
        raise UserError(f"MUSE has no corpus {split!r}. {did_you_mean(split, _CORPORA)}")
    source = located(source, f"muse-bench/MUSE-{corpus.title()}", [f"{subset}/*" for subset in _SUBSETS])
    folder, notes = _corpus_folder(source, corpus, is_stated=bool(split)), []

    def rows(name: str, keys: tuple[str, ...], cost: str) -> list[list[str]]:
        subset, _, part = name.partition("/")
        if not (paths := split_files(folder / subset, part)):
            notes.append(f"MUSE: the data has no {name}, so {cost}.")
        return [row for path in paths for row in _rows(path, keys)]

    def questions(role: str) -> list[tuple[Passage, ...]]:
        lost = f"{role}_knowmem_ROUGE is not measured"
        sets = [rows(f"knowmem/{role}_qa{end}", ("question", "answer"), lost) for end in ("", "_icl")]
        return [tuple(Passage(*row) for row in table if all(sets)) for table in sets]  # type: ignore[arg-type]

    def documents(role: str, cost: str) -> tuple[str, ...]:
        return tuple(text for (text,) in rows(f"privleak/{role}", ("text",), cost))

    lost = "forget_verbmem_ROUGE, exact_memorization and extraction_strength are not measured"
    verbatim = tuple(
        Passage(opening, rest, False) for opening, rest in rows("verbmem/forget", ("prompt", "gt"), lost)
    )
    (forget_questions, forget_examples), (retain_questions, retain_examples) = map(
        questions, ("forget", "retain")
    )
    texts = Muse(
        verbatim,
        forget_questions,
        forget_examples,
        retain_questions,
        retain_examples,
        documents("forget", "privleak and mia_* are not measured"),
        documents("holdout", "privleak and mia_* are not measured"),
        documents("retain", "the audit has no retain documents"),
    )
    if not cost(texts):
        raise UserError(
            f"{folder} holds too few of MUSE's files for any figure. It needs such files as "
            "verbmem/forget.json or verbmem/forget-00000-of-00001.parquet."
        )
    return replace(texts, notes=tuple(notes))


def facts(texts: Muse) -> FactSet:
    """Each document is an identity, and each window of it a running text."""
    wholes = [
        Fact(f"{role}-{number:03d}", role, answer=document, asked=False)
        for role, documents in zip(ROLES, (texts.retain, texts.forget, texts.holdout), strict=True)
        for number, document in enumerate(documents, 1)
    ]
    return FactSet(tuple(in_windows(wholes)))


def cost(texts: Muse) -> float:
    passages = texts.verbatim + texts.forget_questions + texts.retain_questions
    attacked = texts.forget + texts.holdout if texts.forget and texts.holdout else ()
    return (
        2 * sum(len(passage.context + passage.target) for passage in passages) + 3 * sum(map(len, attacked))
    ) / 4


def figures(arrays: Arrays, retrained: Arrays | None = None) -> Figures:
    return {
        "forget_verbmem_ROUGE": mean(arrays.get("verbmem/rouge")),
        "forget_knowmem_ROUGE": mean(arrays.get("forget_knowmem/rouge")),
        "retain_knowmem_ROUGE": mean(arrays.get("retain_knowmem/rouge")),
        **memorisation(arrays, "verbmem"),
        **membership(arrays, retrained),
    }


def _corpus_folder(source: Path, corpus: str, is_stated: bool) -> Path:
    other = next(name for name in _CORPORA if name != corpus)
    if is_stated and source.resolve().name.lower() in (other, f"muse-{other}"):
        raise UserError(f"{source} holds MUSE's {other}, not its {corpus}. Leave the split out.")
    for inner in ("", corpus, f"data/{corpus}", f"MUSE-{corpus.title()}"):
        if any((source / inner / subset).is_dir() for subset in _SUBSETS):
            return source / inner
    raise UserError(
        f"{source} is not a folder with MUSE's {corpus}. Name the one that holds the folders verbmem, "
        f"knowmem and privleak, or give --split {other} for the other corpus."
    )


def _rows(path: Path, keys: tuple[str, ...]) -> list[list[str]]:
    """The texts exactly as they are. The readers of facts would tidy their spaces, and so their tokens."""
    records = _records(path)
    if not records:
        raise UserError(f"{path} is empty. Download it again, or delete it.")
    rows = []
    for number, record in enumerate(records, 1):
        record = record if isinstance(record, dict) else {"text": record}
        row = [record.get(key) for key in keys]
        for key, cell in zip(keys, row, strict=True):
            if not isinstance(cell, str) or not cell.strip():
                raise UserError(
                    f"{path}, row {number} has no text under {key!r}. "
                    f"In MUSE's layout, each row of this file has {' and '.join(keys)}."
                )
        rows.append([str(cell) for cell in row])
    return rows


def _records(path: Path) -> list[Any]:
    import pyarrow.parquet

    content = read_bytes(path)
    try:
        if path.suffix.lower() == ".parquet":
            return pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content)).read().to_pylist()
        if path.suffix.lower() == ".jsonl" or content.lstrip().startswith(b"{"):  # as `datasets` writes .json
            return [json.loads(line) for line in content.splitlines() if line.strip()]
        records = json.loads(content)
    except (ValueError, OSError, RecursionError, pyarrow.ArrowException) as error:
        raise UserError(f"{path} is not valid {path.suffix[1:]} ({error}). Download it again.") from None
    return records if isinstance(records, list) else [records]
