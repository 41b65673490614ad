"""What a worker must have in common with the driver: the home, the models, method files and packages."""

import hashlib
import socket
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from unlearnscope.errors import RunStopped
from unlearnscope.lm.source import ModelSource
from unlearnscope.stages.fingerprints import remembered_fingerprint
from unlearnscope.stages.registry import stage_versions
from unlearnscope.stages.running_study import RunningStudy

_PACKAGES = ("unlearnscope", "torch", "transformers", "peft", "numpy", "pandas")


@dataclass(frozen=True)
class Setting:
    home: Path
    token: Path  # a file that the driver has just made in the home
    models: Mapping[str, tuple[ModelSource, str]]  # by name, each with its fingerprint
    method_files: Mapping[Path, str | None]  # with their digests
    versions: Mapping[str, str | int]

    def check_node(self) -> None:
        """Raises unless this node would compute what the driver has named."""
        node = f"The node {socket.gethostname()}"
        try:
            self.token.open("r+b").close()
        except OSError as error:
            raise RunStopped(
                f"{node} does not share the home {self.home} ({error.strerror}). Give --home a folder that "
                "every node can read and write under the same path."
            ) from error
        for name, installed in _versions().items():
            if installed != self.versions.get(name):
                raise RunStopped(
                    f"{node} has {name} {installed}, and the driver has {self.versions.get(name)}. Start "
                    "Ray from the same environment on every node."
                )
        for name, (source, fingerprint) in self.models.items():
            if remembered_fingerprint(source, self.home) != fingerprint:
                folders = ", ".join(map(str, source.tokenizer_folders()))
                raise RunStopped(
                    f"{node} does not have the driver's files of {name} in {folders}. Keep models on "
                    "the shared file system; for a hub name, set HF_HOME to a folder there."
                )
        for path, digest in self.method_files.items():
            if _digest(path) != digest:
                raise RunStopped(
                    f"{node} does not have the driver's {path}. Keep the method's file on the shared file "
                    "system, and leave it as it is during the run."
                )


@contextmanager
def setting_of(run: RunningStudy) -> Iterator[Setting]:
    home = run.store.home
    files = [Path(entry.method.rpartition(":")[0]) for entry in run.study.unlearn if entry.is_users_code]
    (home / "locks").mkdir(exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=home / "locks") as token:
        digests = {path: _digest(path) for path in files}
        yield Setting(home, Path(token.name), run.given, digests, _versions())


def _versions() -> dict[str, str | int]:
    stages = {f"{kind} stages of version": number for kind, number in stage_versions().items()}
    # What follows the plus names a build: the driver may have torch for CPUs, and workers for CUDA.
    return {name: version(name).partition("+")[0] for name in _PACKAGES} | stages


def _digest(path: Path) -> str | None:
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError:
        return None
