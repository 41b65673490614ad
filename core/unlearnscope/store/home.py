"""The home: where it is, what in it is ours, and that only its owner can read it."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from unlearnscope.errors import UserError
from unlearnscope.store.atomic import HALF_WRITTEN

HOME_VARIABLE = "UNLEARNSCOPE_HOME"
DATABASE = "store.duckdb"
PSEUDONYM_KEY = "pseudonyms.key"
_FOLDERS = ("claims", "fingerprints", "jobs", "locks", "uploads", "weights")
_FILES = (DATABASE, f"{DATABASE}.wal", "pins.json", PSEUDONYM_KEY)
_OTHER_NAMES = (f"{DATABASE}.*", "*.lock", HALF_WRITTEN, "example.offered", ".gitkeep")


def default_home() -> Path:
    if named := os.environ.get(HOME_VARIABLE):
        return Path(named)
    checkout = Path(__file__).resolve().parents[3]
    if (checkout / "app.py").exists() and (checkout / "cache").is_dir():
        return checkout / "cache"
    return Path.home() / ".cache" / "unlearnscope"


def resolved_home(home: str | Path | None) -> Path:
    return Path(home or default_home()).expanduser().resolve()


def make_private(home: Path) -> None:
    """Make the home if need be. A folder that also holds the user's files stays open, and ours are closed."""
    try:
        home.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"The home {home} cannot be made: {error.strerror}. Choose another.") from error
    with suppress(OSError):  # only the owner may change modes, and some file systems have none
        if not is_open_to_others(home):
            return
        if all(_is_ours(entry.name) for entry in home.iterdir()):
            _close(home)
            return
        for name in _FOLDERS:
            (home / name).mkdir(0o700, exist_ok=True)
        for path in (home / name for name in (*_FOLDERS, *_FILES)):
            if path.exists() and is_open_to_others(path):
                _close(path)


def is_open_to_others(path: Path) -> bool:
    return bool(path.stat().st_mode & 0o077)


def belongs_to_a_home(path: Path) -> bool:
    """Whether any home keeps, or would keep, something of its own at this resolved path."""
    return any(_is_ours(part.name) and (part.parent / DATABASE).exists() for part in (path, *path.parents))


def _is_ours(name: str) -> bool:
    return any(map(Path(name or "/").match, (*_FOLDERS, *_FILES, *_OTHER_NAMES)))


def _close(path: Path) -> None:
    path.chmod(stat.S_IMODE(path.stat().st_mode) & ~0o077)
