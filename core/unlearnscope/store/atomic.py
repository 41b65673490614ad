"""Write a file so that a reader finds the old one or the new one, never a part."""

import secrets
from pathlib import Path

from unlearnscope.errors import RunStopped


def write_atomically(path: Path, data: bytes) -> None:
    partial_path = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial_path.write_bytes(data)
            partial_path.replace(path)
        finally:
            partial_path.unlink(missing_ok=True)
    except OSError as error:
        raise RunStopped(
            f"Cannot write {path}: {error.strerror}. Free some space, or choose another place."
        ) from error
