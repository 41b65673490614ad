"""The stages that an unfinished run rests on. No study lists them yet, and deleting another spares them."""

import hashlib
import shutil
from contextlib import suppress
from pathlib import Path


class Claims:
    def __init__(self, home: Path) -> None:
        self._folder = home / "claims"

    def add(self, study: str, key: str) -> None:
        with suppress(OSError):  # a full disk is reported when the stage is stored
            self._path(study).mkdir(parents=True, exist_ok=True)
            (self._path(study) / key).touch()

    def of(self, study: str) -> set[str]:
        return {path.name for path in self._path(study).glob("*")}

    def drop(self, study: str) -> None:
        shutil.rmtree(self._path(study), ignore_errors=True)

    def drop_all(self) -> None:
        for folder in self._folder.glob("[0-9a-f]" * 32):  # the home may hold the user's folders too
            shutil.rmtree(folder, ignore_errors=True)

    def _path(self, study: str) -> Path:
        return self._folder / hashlib.sha256(study.encode(errors="replace")).hexdigest()[:32]
