"""Cut work into batches that fit the device."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from unlearnscope.errors import UserError
from unlearnscope.lm.allocator import release_memory, reusing_memory
from unlearnscope.lm.devices import is_out_of_memory
from unlearnscope.records import Advance, unwatched

Item = TypeVar("Item")
Result = TypeVar("Result")

_BATCHES_PER_RELEASE = 8  # small results settle in the kept memory and split it, so unreleased it would grow


@reusing_memory()
def in_batches(
    items: Sequence[Item],
    work: Callable[[list[Item]], Sequence[Result]],
    *,
    size: Callable[[Item], int],
    order: Callable[[Item], Any],
    budget: int,
    padded: bool = False,
    advance: Advance = unwatched,
) -> list[Result]:
    """One result per item, in the items' order. The budget, in units of `size`, halves if memory runs out.

    If `padded`, the order puts the largest first, and every item counts as much as its batch's first.
    """
    queue = sorted(range(len(items)), key=lambda index: order(items[index]))
    total = sum(map(size, items))
    results: dict[int, Result] = {}
    start = done = batches = 0
    while start < len(queue):
        end, load = start + 1, size(items[queue[start]])
        while end < len(queue) and load + (more := size(items[queue[start if padded else end]])) <= budget:
            end, load = end + 1, load + more
        batch = queue[start:end]
        try:
            results.update(zip(batch, work([items[index] for index in batch]), strict=True))
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            if len(batch) == 1:
                raise UserError(
                    f"Memory ran out on a single text of {load} tokens. Use a larger device, "
                    "the precision bfloat16, or shorter texts."
                ) from error
            budget = load // 2
            continue
        start, done = end, done + sum(size(items[index]) for index in batch)
        if (batches := batches + 1) % _BATCHES_PER_RELEASE == 0:
            release_memory()
        advance(done / total)
    return [results[index] for index in range(len(items))]
