"""The original model's states for each text, computed once: every epoch asks for the same ones."""

from collections.abc import Sequence

import torch
from torch import Tensor

from unlearnscope.lm.model import LanguageModel
from unlearnscope.lm.run.forward_pass import Reading
from unlearnscope.lm.run.packing import Ids
from unlearnscope.lm.run.prompts import Encoded

_ROOM_BYTES = 2**29  # of main memory; texts beyond it are read again each time


class ReferenceStates:
    def __init__(self, room: int = _ROOM_BYTES) -> None:
        self._room = room
        self._kept: dict[tuple[Ids, int | None], Tensor] = {}

    def lacks(self, texts: Sequence[Encoded], layer: int | None) -> bool:
        return any((text.ids, layer) not in self._kept for text in texts)

    def read(self, model: LanguageModel, texts: Sequence[Encoded], layer: int | None) -> Reading:
        """`model` runs on the texts that are not kept, and gives the reading its head."""
        by_text = {text.ids: self._kept[text.ids, layer] for text in texts if (text.ids, layer) in self._kept}
        if new := list({text.ids: text for text in texts if text.ids not in by_text}.values()):
            fresh = model.read(new, layer).real_states().cpu()
            by_text |= zip((text.ids for text in new), fresh.split([len(text) for text in new]), strict=True)
            if fresh.nbytes <= self._room:
                self._room -= fresh.nbytes
                self._kept |= {(text.ids, layer): by_text[text.ids] for text in new}
        states = torch.nn.utils.rnn.pad_sequence([by_text[text.ids] for text in texts], batch_first=True)
        slots = torch.arange(states.shape[0] * states.shape[1], device=model.device).view(states.shape[:2])
        return Reading(texts, states.flatten(0, 1).to(model.device), slots, model)
