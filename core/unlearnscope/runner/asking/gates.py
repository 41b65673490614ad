"""Read gates as users give them. Which parts a model has is checked once it is loaded."""

import re
from collections.abc import Mapping
from numbers import Integral, Real

import numpy as np

from unlearnscope.errors import UserError
from unlearnscope.findings.explore.live_readings import Gate, Gates

LARGEST = 100
_WRITTEN = re.compile(r"\s*([0-9]{1,6})\.([0-9]{1,6}|mlp)\s*[=:](.+)", re.IGNORECASE)


def parse_gate(text: str) -> Gate:
    """From 3.5=0 or 3.mlp=0.5. An address has a colon in place of the equals sign."""
    try:
        if match := _WRITTEN.fullmatch(text):
            return _checked(int(match[1]), int(match[2]) if match[2].isdigit() else None, float(match[3]))
    except ValueError:
        pass
    raise UserError(f"{text[:40]!r} is no gate. Write LAYER.HEAD=GATE or LAYER.mlp=GATE, such as 3.5=0.")


def from_mapping(heads: object) -> Gates:
    """From {(layer, head): gate}, where the head may be "mlp"."""
    remedy = 'Give heads as {(layer, head): gate}, such as {(3, 5): 0, (3, "mlp"): 0.5}.'
    if not isinstance(heads, Mapping):
        raise UserError(remedy)
    gates = []
    for part, factor in heads.items():
        match part, factor:
            case (Integral() as layer, Integral() as head), Real():
                gates.append(_checked(int(layer), int(head), float(factor)))
            case (Integral() as layer, "mlp"), Real():
                gates.append(_checked(int(layer), None, float(factor)))
            case _:
                raise UserError(f"{part!r}: {factor!r} is no gate. {remedy}")
    return tuple(gates)


def from_array(factors: np.ndarray) -> Gates:
    """Those of [layers, heads + 1], with the MLP last, that are not 1."""
    mlp = factors.shape[1] - 1
    return tuple(
        Gate(layer, None if column == mlp else column, float(factors[layer, column]))
        for layer, column in np.argwhere(factors != 1).tolist()
    )


def _checked(layer: int, head: int | None, factor: float) -> Gate:
    if not abs(factor) <= LARGEST:
        raise UserError(
            f"A gate is a number from -{LARGEST} to {LARGEST}, and not {factor:g}. "
            "0 switches a part off, and 1 leaves it as it is."
        )
    return Gate(layer, head, factor)
