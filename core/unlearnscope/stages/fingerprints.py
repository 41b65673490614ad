"""Read a model's files for their fingerprint only when they have changed: they may be many gigabytes."""

import hashlib
import json
import re
import time
from contextlib import suppress
from pathlib import Path

from unlearnscope.errors import UserError
from unlearnscope.lm.source import ModelSource
from unlearnscope.store.atomic import write_atomically

# A file this young could be written again within one tick of its file system's clock.
_SETTLED_SECONDS = 3
_COVERAGE = 2  # raised when a fingerprint covers other files, so that older notes are not trusted

FileStates = list[tuple[str, int, int, int, int]]


def noted_fingerprint(source: ModelSource, home: Path) -> str | None:
    """None if the files would have to be read."""
    with suppress(OSError, ValueError):
        if re.fullmatch(
            r"[0-9a-f]{64}", noted := _note(file_states(source), home).read_text(encoding="ascii")
        ):
            return noted
    return None


def remembered_fingerprint(source: ModelSource, home: Path) -> str:
    if noted := noted_fingerprint(source, home):
        return noted
    state = file_states(source)
    settled = all(time.time() - max(times) / 1e9 > _SETTLED_SECONDS for _, _, _, *times in state)
    fingerprint = source.fingerprint()
    if settled and file_states(source) == state:
        with suppress(UserError):  # the note only saves time
            write_atomically(_note(state, home), fingerprint.encode())
    return fingerprint


def weights_match(source: ModelSource, home: Path, fingerprint: str) -> bool:
    try:
        return remembered_fingerprint(source, home) == fingerprint
    except (UserError, OSError):  # a file is missing or unreadable
        return False


def is_untouched(source: ModelSource, earlier: FileStates) -> bool:
    try:
        return file_states(source) == earlier
    except (UserError, OSError):
        return False


def _note(state: object, home: Path) -> Path:
    return home / "fingerprints" / hashlib.sha256(json.dumps([_COVERAGE, state]).encode()).hexdigest()


def file_states(source: ModelSource) -> FileStates:
    """A copy can keep a file's size and time of modification, but not its time of change."""
    stats = [(str(path), path.stat()) for paths in source.files() for path in paths]
    return [(path, of.st_ino, of.st_size, of.st_mtime_ns, of.st_ctime_ns) for path, of in stats]
