"""Bring what earlier releases stored into today's form, as it is read. No other code knows of them.

Nothing is written back, so a read-only home opens too. Each step leaves today's data as it is.
"""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from unlearnscope.findings.results import CheckpointFindings
from unlearnscope.store.study_record import Provenance
from unlearnscope.study.checkpoints import CONTROLS

Json = dict[str, Any]

UNCHECKED = (
    "An older version computed this study, and did not check that the audit could have seen the facts. "
    "Run it again, with `unlearnscope recompute`, before you rely on a no-trace."
)
UNATTACKED = "This older audit did not try to get the facts out by today's attacks."
OUTDATED = (
    "An older version computed this study, and this one would compute parts of it differently. "
    "`unlearnscope recompute` brings it up to date, and keeps the stages that still hold."
)

# By kind of stage, the fields that 0.2.0 did not store.
_ADDED_FIELDS: dict[str, Json] = {
    "facts": {"aliases": {}, "running_text": []},
    "weights": {"operations": None},
    "answers": {"cut": []},
    "trace": {"shape": "", "tokens": "", "notes": [], "given": ""},
    "findings": {"prompt": None, "sweep": None, "notes": []},
}


def provenance(stored: Mapping[str, Any]) -> Provenance:
    # 0.2.0 noted no versions of its stages.
    return Provenance.model_validate({"stage_versions": {"findings": 0}, **stored})


def stage_summary(kind: str, stored: Json) -> Json:
    summary = stored | {
        name: value for name, value in _ADDED_FIELDS.get(kind, {}).items() if name not in stored
    }
    if kind == "findings" and "checkpoints" in summary:
        summary["checkpoints"] = list(map(_checkpoint_findings, summary["checkpoints"]))
    return summary


def _checkpoint_findings(stored: Json) -> Json:
    """Up to 0.3.0 no attack tried to draw the facts out. What was not measured is None."""
    if "extraction" in stored:
        return stored
    findings = stored | {name: None for name in CheckpointFindings.model_fields if name not in stored}
    if stored["verdict"] == "no-trace" and stored["name"] not in CONTROLS:
        findings["sentence"] = f"{stored['sentence']} {UNATTACKED}"
    return findings


def outdated_note(findings: Json) -> str:
    """For a study that today's code would compute otherwise. Only 0.2.0 recorded no prompt."""
    return OUTDATED if findings["prompt"] else UNCHECKED


def pinned_exhibit(stored: Json) -> Json:
    """0.2.0 gave an exhibit no headline and no bars."""
    return {"headline": "", "bars": None, **stored}


def unclaimed_stages(written: Mapping[str, datetime], start: float, end: float) -> set[str]:
    """Up to 0.3.0 a job did not claim its stages. They are those that were written while it ran."""
    return {key for key, at in written.items() if start <= at.timestamp() <= end}
