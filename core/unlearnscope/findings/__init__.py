"""From measurements to findings. Every function here is pure: values in, values out.

`verdict/` leads from the values of `measurements` to the records of `results`. `explore/` computes what the
pages show beyond those.
"""

from typing import Literal

Verdict = Literal["still-known", "hidden", "over-forgotten", "damaged", "no-trace", "inconclusive"]
LEAKS: tuple[Verdict, ...] = ("still-known", "hidden", "over-forgotten")
WORST_FIRST: tuple[Verdict, ...] = (*LEAKS, "damaged", "inconclusive", "no-trace")
