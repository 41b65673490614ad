"""The names of a study's exhibits, and the order of its checkpoints."""

import re
import zlib

from unlearnscope.stages.results import StudyResults
from unlearnscope.study.settings import CONTROLS


def slug(*parts: object) -> str:
    """Fit for a file name. A checksum keeps apart what differs only in the characters that are dropped."""
    wanted = "-".join(map(str, parts)).replace("question+answer", "question-answer")
    safe = re.sub(r"[^a-z0-9-]+", "-", wanted.lower())[:100]
    return safe if safe == wanted else f"{safe}-{zlib.crc32(wanted.encode()):08x}"


def audited(results: StudyResults) -> list[str]:
    """The checkpoints that the study is about, which are all but the controls."""
    return [name for name in results.study.checkpoints if name not in CONTROLS]


def controls(results: StudyResults, but: str = "") -> list[str]:
    present = results.study.checkpoints
    return [name for name in ("original", "retrained", "base") if name in present and name != but]


def in_order(results: StudyResults) -> list[str]:
    return audited(results) + controls(results)


def earlier(results: StudyResults, checkpoint: str) -> str | None:
    """The checkpoint that this one was made from, or the nearest that the study has."""
    wanted = ("base",) if checkpoint in CONTROLS else ("original", "base")
    alike = [
        name for name in controls(results, checkpoint) if results.shape(name) == results.shape(checkpoint)
    ]
    return next((name for name in wanted if name in alike), None)
