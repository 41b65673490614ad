"""The study that a fresh install opens on."""

from pathlib import Path

from filelock import FileLock

from unlearnscope.store import Store

EXAMPLE = Path(__file__).with_name("example.bundle")


def install_example(store: Store, bundle: Path = EXAMPLE) -> None:
    """Once in a home's life, and only if it has no study: a deleted example stays deleted."""
    offered = store.home / "example.offered"
    if offered.exists() or not bundle.exists():
        return
    from unlearnscope.store.bundles.importing import import_bundle

    with FileLock(store.home / "example.lock"):
        if not offered.exists() and not store.studies():
            import_bundle(store, bundle, example=True)
        offered.touch()
