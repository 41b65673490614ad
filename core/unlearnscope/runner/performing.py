"""Compute a stage only if the store lacks it, and only in one job at a time."""

from collections.abc import Callable, Container, Sequence
from functools import partial
from typing import Any

from filelock import FileLock, Timeout

from unlearnscope.records import Advance
from unlearnscope.runner.progress import Meter
from unlearnscope.stages.stage import Stage

Failed = Callable[[Stage[Any], Exception], None]
"""Told of a stage that could not be done. It raises, or the run goes on without the stage's checkpoint."""


def refuse(stage: Stage[Any], error: Exception) -> None:
    raise error


def perform(stage: Stage[Any], stored_keys: Container[str], advance: Advance) -> None:
    """See that the store has the stage's result, and enter it in the study."""
    stage.run.claim(stage.key)
    if not (stage.key in stored_keys and stage.is_intact()):
        _compute_once(stage, advance)
    stage.run.enter(stage.stored_place(), stage.key)
    stage.verify()


def perform_in_turn(stages: Sequence[Stage[Any]], meter: Meter, failed: Failed = refuse) -> None:
    """In this process."""
    stored_keys, given_up = set(stages[0].run.store.kinds() if stages else ()), set()
    for stage in stages:
        if stage.checkpoint not in given_up:
            meter.begin(stage)
            meter.tell()
            try:
                perform(stage, stored_keys, partial(meter.advance, stage))
                if stage.key not in stored_keys:
                    meter.provisional += tuple(filter(None, stage.provisional()))
            except Exception as error:
                if meter.interrupted:
                    raise
                failed(stage, error)
                given_up.add(stage.checkpoint)
        meter.end(stage)


def _compute_once(stage: Stage[Any], advance: Advance) -> None:
    store = stage.run.store
    lock = FileLock(store.home / "locks" / stage.key)
    while True:
        try:
            with lock.acquire(timeout=1):
                if store.summary(stage.key) is None or not stage.is_intact():  # another job may have done it
                    with stage.run.watching_files():
                        result = stage.compute(advance)
                    store.put(stage.key, stage.name, stage.write(result))
                return
        except Timeout:
            advance(0)
