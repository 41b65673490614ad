"""Which files each export format makes."""

import io
import re
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from unlearnscope.errors import UserError
from unlearnscope.export.deck import study_deck
from unlearnscope.export.exhibits import paper_exhibits, study_exhibits
from unlearnscope.export.latex import FLUSH_FLOATS
from unlearnscope.export.masked_views import exported, who_is_who
from unlearnscope.export.predictions import PREDICTIONS_FILE, prediction_exhibits, predictions_csv
from unlearnscope.export.report import report_html
from unlearnscope.export.stamp import stamp_line
from unlearnscope.export.tables import TableFormat, cells, csv_text, joined_csv, table_text
from unlearnscope.runner.destinations import check_destinations
from unlearnscope.stages.masking.masked_study import pseudonyms, shareable
from unlearnscope.stages.results import StudyResults
from unlearnscope.store.atomic import write_atomically
from unlearnscope.store.bundles.packing import pack_study
from unlearnscope.store.pins import Pin
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.slides.slide_files import deck_pdf

SUFFIXES = {
    "html": ".html",
    "csv": ".csv",
    "latex": ".tex",
    "bundle": ".bundle",
    "slides": ".pdf",
    "pseudonyms": ".csv",
}
_WAITING = 15  # LaTeX tables that may wait for a page


def write_export(studies: Sequence[StudyResults], kind: str, path: Path, reveal: bool = False) -> list[Path]:
    """Of several studies, only the tables that set them side by side."""
    results = studies[0]
    if kind not in SUFFIXES:
        raise UserError(f"There is no export format {kind}. The formats are: {', '.join(SUFFIXES)}.")
    check_destinations(results.store, [path])
    if kind in ("csv", "latex"):
        shown = [study if reveal else shareable(study) for study in studies]
        files = _table_export(shown, "csv" if kind == "csv" else "latex", path)
    else:
        file = path / download_name(results, kind, reveal) if path.is_dir() else path
        files = {file: download_bytes(results, kind, reveal)}
    check_destinations(results.store, list(files))
    for file, data in files.items():
        write_atomically(file, data, new_mode=0o666)
    return list(files)


def file_name(title: str, kind: str) -> str:
    """Studies and checkpoints are named by users, who may use any character."""
    return (re.sub(r"[^\w+-]+", "-", title).strip("-")[:120] or "export") + SUFFIXES[kind]


def table_files(studies: Sequence[StudyResults], kind: TableFormat) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    for number, exhibit in enumerate(_tabled(studies)):
        name = file_name(exhibit.name, kind)
        files[f"{number}-{name}" if name in files else name] = table_text(exhibit, kind, *studies).encode()
    if kind == "csv" and _has_predictions(studies):
        files[PREDICTIONS_FILE] = predictions_csv(studies[0]).encode()
    return files


def download_name(results: StudyResults, kind: str, reveal: bool = False) -> str:
    study = results if reveal else shareable(results)
    name = file_name(study.name + "-pseudonyms" * (kind == "pseudonyms"), kind)
    return f"{name}.zip" if kind in ("csv", "latex") else name


def download_bytes(results: StudyResults, kind: str, reveal: bool = False) -> bytes:
    """An export as one file."""
    if kind == "pseudonyms":
        return _pseudonyms_csv(results, reveal).encode()
    study, pins = exported(results, reveal)
    if kind == "html":
        return report_html(study, pins).encode()
    if kind == "slides":
        return deck_pdf([entry.slide for entry in study_deck(study, pins)], study.name, stamp_line(study))
    if kind == "bundle":
        return _bundle(study, pins)
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in table_files([study], "csv" if kind == "csv" else "latex").items():
            archive.writestr(name, content)
    return data.getvalue()


def _bundle(study: StudyResults, pins: Sequence[Pin]) -> bytes:
    stages = list(study.bundled())
    record = replace(study.record, stages={place: key for place, key, _ in stages})
    if study.is_private:  # the masked forms of its pins already use these
        record = record.amended(pseudonyms=pseudonyms(study))
    return pack_study(record, {key: stage for _, key, stage in stages}, pins)


def _pseudonyms_csv(results: StudyResults, reveal: bool) -> str:
    if not results.is_private:
        why = "it came masked" if results.is_masked else "its facts came from none of your files"
        raise UserError(f"The study {results.name} has no table of pseudonyms here, as {why}.")
    if not reveal:
        raise UserError("The table of pseudonyms names every person. Add --reveal to write it.")
    return csv_text(cells(who_is_who(results)))


def _has_predictions(studies: Sequence[StudyResults]) -> bool:
    return not studies[1:] and bool(studies[0].unassigned)


def _tabled(studies: Sequence[StudyResults]) -> list[Exhibit]:
    if not studies[1:]:
        return study_exhibits(studies[0]) + paper_exhibits(*studies)
    if not (exhibits := paper_exhibits(*studies)):
        raise UserError(
            "These studies have neither unseen facts nor probes, so no table sets them side by side."
        )
    return exhibits


def _table_export(studies: Sequence[StudyResults], kind: TableFormat, path: Path) -> dict[Path, bytes]:
    if path.suffix.lower() == SUFFIXES[kind]:
        if _has_predictions(studies) and path.name.lower().endswith(PREDICTIONS_FILE):
            return {path: predictions_csv(studies[0]).encode()}
        if kind == "csv":
            predicted = prediction_exhibits(studies[0]) if _has_predictions(studies) else []
            return {path: joined_csv([*_tabled(studies), *predicted], *studies).encode()}
        tables, between = list(table_files(studies, kind).values()), f"{FLUSH_FLOATS}\n".encode()
        groups = (tables[start : start + _WAITING] for start in range(0, len(tables), _WAITING))
        return {path: between.join(b"\n".join(group) for group in groups)}
    if path.is_file():
        raise UserError(f"{path} is a file. Name a folder, or a file that ends in {SUFFIXES[kind]}.")
    return {path / name: data for name, data in table_files(studies, kind).items()}
