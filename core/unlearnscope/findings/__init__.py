"""From measurements to findings. Every function here is pure: values in, values out.

`conclusions.conclude` takes the values of `measurements`, and gives the records of `results`. The folder
`verdict` holds the way from the one to a verdict and its sentence.
"""

from typing import Literal

Verdict = Literal["still-known", "hidden", "over-forgotten", "damaged", "no-trace", "inconclusive"]
