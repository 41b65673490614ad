"""Compute a stage only if the store lacks it, and only in one job at a time."""

from filelock import BaseFileLock, FileLock, Timeout

from unlearnscope.records import Advance
from unlearnscope.stages.stage import Stage
from unlearnscope.store import Store


def is_stored(store: Store, stage: Stage, known: set[str] | None = None) -> bool:
    """By the `known` keys if they are given, and else by asking the store."""
    held = store.summary(stage.key) is not None if known is None else stage.key in known
    return held and stage.is_intact()


def stage_lock(store: Store, stage: Stage) -> BaseFileLock:
    return FileLock(store.home / "locks" / stage.key)


def ensure(store: Store, stage: Stage, known: set[str], advance: Advance) -> None:
    if is_stored(store, stage, known):
        return
    lock = stage_lock(store, stage)
    while True:
        try:
            with lock.acquire(timeout=1):
                if not is_stored(store, stage):
                    store.put(stage.key, stage.kind, stage.compute(advance))
                return
        except Timeout:
            advance(0)
