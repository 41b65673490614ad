"""The most that one file may hold."""

from typing import NamedTuple

from unlearnscope.errors import UserError


class Limit(NamedTuple):
    most: int
    unit: str
    remedy: str = "Split the file, or keep a sample of it."

    def error(self, where: object) -> UserError:
        return UserError(f"{where} is over the limit of {self.most:,} {self.unit}. {self.remedy}")

    def check(self, amount: int, where: object) -> None:
        if amount > self.most:
            raise self.error(where)


FILE_BYTES = Limit(500_000_000, "bytes")
UNPACKED_BYTES = Limit(1_000_000_000, "bytes once unpacked")
ROWS = Limit(2_000_000, "rows")
LINES = Limit(10_000_000, "lines", "Delete the empty ones, or split the file.")
OBJECTS = Limit(10_000_000, "JSON objects and lists")
CELLS = Limit(30_000_000, "cells", "Delete stray cells and unused columns, or split the file.")
NESTING = Limit(32, "levels of nesting", "Save the facts as a list of flat objects.")
# Below the csv module's own limit, which is global to the process and so not ours to raise.
TEXT = Limit(100_000, "characters in a cell", "Shorten the text, or close a quotation mark left open.")
