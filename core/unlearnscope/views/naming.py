"""The names of a study's exhibits, and the order of its checkpoints."""

import re
import zlib
from collections.abc import Collection

from unlearnscope.stages.results import StudyResults
from unlearnscope.study.checkpoints import Part

_CONTROLS = (Part.ORIGINAL, Part.RETRAINED, Part.BASE)


def slug(*parts: object) -> str:
    """Fit for a file name. A checksum keeps apart what differs only in the characters that are dropped."""
    wanted = "-".join(map(str, parts)).replace("question+answer", "question-answer")
    safe = re.sub(r"[^a-z0-9-]+", "-", wanted.lower())[:100]
    return safe if safe == wanted else f"{safe}-{zlib.crc32(wanted.encode()):08x}"


def audited(results: StudyResults) -> list[str]:
    """The checkpoints that the study is about, which are all but the controls."""
    return [one.name for one in results.study.all_checkpoints.playing(Part.UNLEARNED)]


def controls(results: StudyResults, but: str = "") -> list[str]:
    return [one.name for one in results.study.all_checkpoints.playing(*_CONTROLS) if one.name != but]


def in_order(results: StudyResults) -> list[str]:
    return audited(results) + controls(results)


def subjects(results: StudyResults, among: Collection[str]) -> list[str]:
    """Those that a headline speaks of: the audited ones, or the controls if there is no other."""
    return [name for name in audited(results) if name in among] or list(among)


def alike(results: StudyResults, checkpoint: str, parts: tuple[Part, ...] = _CONTROLS) -> list[str]:
    """The others that play these parts and have its layers and heads."""
    others = (one.name for one in results.study.all_checkpoints.playing(*parts) if one.name != checkpoint)
    return [name for name in others if results.shape(name) == results.shape(checkpoint)]


def earlier(results: StudyResults, checkpoint: str) -> str | None:
    """The checkpoint that this one was made from, or the nearest that the study has."""
    is_control = results.study.all_checkpoints.named(checkpoint).is_control
    return next(
        iter(alike(results, checkpoint, (Part.BASE,) if is_control else (Part.ORIGINAL, Part.BASE))), None
    )
