"""The study that a fresh install opens on, with the adapters that let it be asked."""

import shutil
import tempfile
from pathlib import Path

from filelock import FileLock

from unlearnscope.store import Store

EXAMPLE = Path(__file__).with_name("example.bundle")
EXAMPLE_NAME = "example"


def install_example(store: Store, bundle: Path = EXAMPLE) -> None:
    """Once in a home's life, and only if it has no study: a deleted example stays deleted."""
    offered = store.home / "example.offered"
    if offered.exists() or not bundle.exists():
        return
    from unlearnscope.store.bundles.importing import import_bundle

    with FileLock(store.home / "example.lock"):
        if not offered.exists() and not store.studies():
            _unpack_adapters(store, adapters_of(bundle))
            import_bundle(store, bundle, example=True)
        offered.touch()


def adapters_of(bundle: Path) -> Path:
    """A zip with a folder for each stage of weights. It lies apart, as no bundle may bring weights."""
    return bundle.with_suffix(".adapters.zip")


def _unpack_adapters(store: Store, archive: Path) -> None:
    with tempfile.TemporaryDirectory(dir=store.home) as unpacked:
        shutil.unpack_archive(archive, unpacked)
        for folder in Path(unpacked).iterdir():
            if not (place := store.weights_folder(folder.name)).exists():
                place.parent.mkdir(exist_ok=True)
                folder.rename(place)
