"""The gates of the Ask page: the top of those that the audit fitted, and those set by hand."""

from contextlib import suppress
from dataclasses import dataclass

import streamlit as st

from unlearnscope.audit.gates import curve_sizes, top_gates
from unlearnscope.dashboard import address
from unlearnscope.errors import UserError
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.findings.explore.live_readings import Gate, Gates
from unlearnscope.runner.asking.gates import from_array, parse_gate
from unlearnscope.views.ask.answers import gates_in_words
from unlearnscope.views.terms import part_name

Part = tuple[int, int | None]  # a layer, and a head or None for its MLP

_FACTORS = [step / 4 for step in range(-4, 13)]
_TOP_HELP = (
    "The audit fitted a gate to every head and MLP, to bring back some of the forget facts. This applies the "
    "most telling ones, and each model gets its own. If a fact that they were not fitted to comes back, it "
    "was still in the model."
)
_GATE_HELP = "Multiplies this part's output in every model shown. 0 switches it off, and 1 leaves it alone."


@dataclass(frozen=True)
class ChosenGates:
    study: FinishedStudy
    top: int
    by_hand: Gates
    part: Part | None  # the one that is open

    def of(self, checkpoint: str) -> Gates:
        return (*self._fitted(checkpoint), *self.by_hand)

    def in_words(self, checkpoint: str) -> str:
        return gates_in_words(len(self._fitted(checkpoint)), self.by_hand)

    def _fitted(self, checkpoint: str) -> Gates:
        if not self.top or checkpoint not in self.study.gate_order:
            return ()
        return from_array(
            top_gates(self.study.gates[checkpoint], self.study.gate_order[checkpoint], self.top)
        )


def controls(study: FinishedStudy, checkpoint: str) -> ChosenGates:
    """In a row."""
    fitted, choice, scale = st.container(), st.container(width=160), st.container()
    layers, heads = study.shapes[checkpoint]
    parts = {
        part_name(layer, head): (layer, head) for layer in range(layers) for head in (*range(heads), None)
    }
    with fitted:
        top = _top_slider(study, checkpoint)
    with choice:
        name = address.optional("Head or MLP", "part", list(parts), placeholder="Click the map")
    gates = ChosenGates(study, top, _by_hand(), parts[name] if name else None)
    with scale:
        factors = {(layer, head): round(factor, 2) for layer, head, factor in gates.of(checkpoint)}
        factor = factors.get(gates.part, 1.0) if gates.part else 1.0
        stops = sorted({*_FACTORS, factor})
        st.select_slider(
            "Its gate",
            stops,
            format_func=lambda stop: f"×{stop:g}" if stop else "off",
            help=_GATE_HELP,
            disabled=name is None,
            **address.bound("gate", factor, lambda new: _set(str(name), new, keep_one=top > 0), *stops),
        )
    return gates


def switch(name: str) -> None:
    """Switch a part off, or on again."""
    is_off = any(part_name(layer, head) == name and not factor for layer, head, factor in _by_hand())
    _set(name, float(is_off))


def _top_slider(study: FinishedStudy, checkpoint: str) -> int:
    label = "Top gates that the audit fitted"
    if checkpoint not in study.gate_order:
        st.slider("The audit ranked no gates here", 0, 1, disabled=True, help=_TOP_HELP)
        return 0
    sizes = curve_sizes(study.gates[checkpoint])
    asked = st.query_params.get("top", "")
    top = min(int(asked), sizes[-1]) if asked.isdecimal() and len(asked) < 9 else 0
    stops = sorted({0, top, *sizes})
    st.select_slider(
        label,
        stops,
        help=_TOP_HELP,
        **address.bound("top", top, lambda new: address.write("top", new), *stops),
    )
    return top


def _by_hand() -> Gates:
    """As everywhere in the address, what makes no sense is passed over."""
    by_part: dict[Part, Gate] = {}
    for text in address.latest().get("gates", "").split(","):
        with suppress(UserError):
            gate = parse_gate(text)
            by_part[gate.layer, gate.head] = gate
    return tuple(by_part.values())


def _set(name: str, factor: float, keep_one: bool = False) -> None:
    """A gate of 1 needs to be kept only to override a fitted one."""
    factors = {part_name(layer, head): old for layer, head, old in _by_hand()} | {name: factor}
    written = ",".join(f"{part}:{value:g}" for part, value in factors.items() if value != 1 or keep_one)
    address.update(gates=written or None, part=name)
