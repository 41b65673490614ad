"""The largest study that may be run. Stored studies are not held to these limits."""

from collections.abc import Iterator, Mapping
from typing import Any

from unlearnscope.errors import UserError
from unlearnscope.study.settings import Study

MOST_POINTS = 500
# By the setting's name, in whatever table. Memory is set aside for each of these before any work shows.
_MOST = {
    **dict.fromkeys(("epochs", "extra_epochs", "permutations"), 100_000),
    **dict.fromkeys(("spare_tokens", "samples", "lora_rank"), 10_000),
    **dict.fromkeys(("trials", "wordings"), MOST_POINTS),
}


def check_points(points: int) -> None:
    if points > MOST_POINTS:
        raise UserError(
            f"The lists and seeds make a grid of {points:,} points, and {MOST_POINTS} is the most."
        )


def check_counts(study: Study) -> None:
    for path, value in _counts(study.model_dump(mode="json"), ""):
        if value > (most := _MOST.get(path.rpartition(".")[2], value)):
            raise UserError(f"{path} is {value:,}, and {most:,} is the most.")


def _counts(table: Mapping[str, Any], above: str) -> Iterator[tuple[str, int]]:
    for name, value in table.items():
        for part in value if isinstance(value, list) else [value]:
            if isinstance(part, dict):
                yield from _counts(part, f"{above}{name}.")
            elif isinstance(part, int):
                yield f"{above}{name}", part
