"""Uploaded fact files, kept in the home by their content so that a job can be resumed at any time."""

import hashlib
import re
from pathlib import Path

from unlearnscope.errors import UserError
from unlearnscope.store.atomic import write_atomically

_KEY = re.compile(r"[0-9a-f]{16}")


def keep_upload(home: Path, name: str, data: bytes) -> str:
    """Returns the file's key. It keeps its name, which messages quote and which may give its role."""
    name = re.sub(r"[^\w. +-]", "_", name)[-60:].lstrip(". ") or "facts"
    key = _key(name, data)
    write_atomically(home / "uploads" / key / name, data)
    return key


def find_upload(home: Path, key: str) -> Path | None:
    """The key comes from an address, so it may be anything."""
    if not _KEY.fullmatch(key):
        return None
    return next((home / "uploads" / key).glob("[!.]*"), None)


def check_upload(home: Path, path: Path) -> None:
    """A table that was cut short may still read well, with facts missing. Other files pass unchecked."""
    uploaded = path.parent.parent == home / "uploads" and _KEY.fullmatch(path.parent.name)
    if uploaded and not (path.is_file() and _key(path.name, path.read_bytes()) == path.parent.name):
        raise UserError(
            f"The home's copy of {path.name} is damaged or missing ({path}). Upload the same file again on "
            "the Data page, or pass the same table again, and it is mended."
        )


def upload_folders(home: Path) -> list[Path]:
    """Each is named by its key."""
    return [folder for folder in (home / "uploads").glob("*") if _KEY.fullmatch(folder.name)]


def _key(name: str, data: bytes) -> str:
    return hashlib.sha256(name.encode() + b"\0" + data).hexdigest()[:16]
