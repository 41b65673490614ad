"""The names of a study's exhibits, and the order of its checkpoints."""

import re
import zlib
from collections.abc import Collection

from unlearnscope.audit.variant import Variant
from unlearnscope.findings.explore.finished_study import CONTROL_ORDER
from unlearnscope.findings.results import CheckpointFindings, Findings


def slug(*parts: object) -> str:
    """Fit for a file name. A checksum keeps apart what differs only in the characters that are dropped."""
    wanted = "-".join(map(str, parts)).replace("question+answer", "question-answer")
    safe = re.sub(r"[^a-z0-9-]+", "-", wanted.lower())[:100]
    return safe if safe == wanted else f"{safe}-{zlib.crc32(wanted.encode()):08x}"


def variant_slug(kind: str, checkpoint: str, variant: Variant) -> str:
    return slug(kind, checkpoint, variant.recipe, variant.view, variant.classifier, variant.split)


def audited(findings: Findings) -> list[str]:
    """The checkpoints that the study is about, which are all but the controls."""
    return [finding.name for finding in findings.checkpoints if finding.name not in CONTROL_ORDER]


def controls(findings: Findings, but: str = "") -> list[str]:
    given = {finding.name for finding in findings.checkpoints} - {but}
    return [part.value for part in CONTROL_ORDER if part in given]


def in_order(findings: Findings) -> list[str]:
    return audited(findings) + controls(findings)


def ordered_findings(findings: Findings) -> list[CheckpointFindings]:
    return [findings.of(name) for name in in_order(findings)]


def subjects(among: Collection[str]) -> list[str]:
    """Those that a headline speaks of: the audited ones, or the controls if there is no other."""
    return [name for name in among if name not in CONTROL_ORDER] or list(among)
