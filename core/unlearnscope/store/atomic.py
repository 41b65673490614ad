"""Write a file so that a reader finds the old one or the new one, never a part."""

import secrets
import shutil
from contextlib import suppress
from pathlib import Path

from unlearnscope.errors import RunStopped

HALF_WRITTEN = f".{'[0-9a-f]' * 16}.partial"  # a glob of what a killed write leaves


def write_atomically(path: Path, data: bytes, new_mode: int = 0o600) -> None:
    """A file that exists keeps its mode, and a link stays a link."""
    try:
        target = path.resolve()
        partial_path = target.with_name(f".{secrets.token_hex(8)}.partial")
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial_path.touch(0o600 if target.exists() else new_mode)
            partial_path.write_bytes(data)
            with suppress(FileNotFoundError, PermissionError):  # some file systems have no modes
                shutil.copymode(target, partial_path)
            partial_path.replace(target)
        finally:
            partial_path.unlink(missing_ok=True)
    except OSError as error:
        raise RunStopped(
            f"Cannot write {path}: {error.strerror}. Free some space, or choose another place."
        ) from error
