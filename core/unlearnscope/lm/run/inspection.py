"""Watch one plain pass of a network, and keep the parts that behave as their names promise."""

from collections import Counter, defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from unlearnscope.lm.architecture import Architecture, ByLayer, expert_weights, locate_parts, present
from unlearnscope.lm.run.activations import attention_maps, first_input, first_output


@dataclass(frozen=True)
class Call:
    input: Any
    output: Any


class WatchedPass:
    def __init__(self, network: Any, ids: Tensor, **more_inputs: bool) -> None:
        self._named, self._shape = locate_parts(network), tuple(ids.shape)
        calls: dict[nn.Module, list[Call]] = defaultdict(list)

        def record(module: nn.Module, given: tuple[Any, ...], named: dict[str, Any], output: Any) -> None:
            calls[module].append(Call(first_input(given, named), output))

        with ExitStack() as hooks:
            for module in network.modules():
                hooks.enter_context(module.register_forward_hook(record, with_kwargs=True))
            self.logits: Tensor = network(input_ids=ids, use_cache=False, **more_inputs).logits
        # In the order in which they ended. A part that runs twice has no one activation to read.
        self.calls = {module: made[0] for module, made in calls.items() if len(made) == 1}

    def has_maps(self) -> bool:
        return any(map(self._head_count, self._named.attentions, self._named.projections))

    def decoders(self) -> list[nn.Module]:
        """The modules whose output may be the states that the head reads, the innermost first."""
        return [
            module
            for module, call in self.calls.items()
            if self._is_per_token(getattr(call.output, "last_hidden_state", None))
        ]

    def architecture(self, states: Tensor) -> Architecture:
        """`states` are those that the head reads."""
        named = self._named
        counts = [self._head_count(*pair) for pair in zip(named.attentions, named.projections, strict=True)]
        heads = Counter(filter(None, counts)).most_common(1)[0][0] if any(counts) else 0
        has_heads = [heads > 0 and count == heads for count in counts]
        axes = [self._rows_axis(block) for block in named.blocks]
        rows_axis = next((axis for axis in axes if axis is not None), 0)
        return replace(
            named,
            readable_blocks=_only(named.blocks, [axis == rows_axis for axis in axes]),
            attentions=_only(named.attentions, has_heads),
            projections=_only(named.projections, has_heads),
            mlps=_only(named.mlps, [self._gives_a_row_a_token(mlp) for mlp in named.mlps]),
            heads=heads,
            final_norm=self._final_norm(named.blocks[-1], states),
            rows_axis=rows_axis,
            special_linears=tuple(filter(self._is_special_linear, self.calls)),
        )

    def _is_per_token(self, value: Any) -> bool:
        return isinstance(value, Tensor) and value.shape[:-1] == self._shape

    def _head_count(self, attention: nn.Module, projection: nn.Module) -> int:
        """By its maps, and 0 if it forms none, as linear attention does not."""
        if attention not in self.calls or projection not in self.calls:
            return 0
        maps, joined = attention_maps(self.calls[attention].output), self.calls[projection].input
        rows, tokens = self._shape
        if maps is None or (len(maps), *maps.shape[2:]) != (rows, tokens, tokens):
            return 0
        return maps.shape[1] if self._is_per_token(joined) and not joined.shape[-1] % maps.shape[1] else 0

    def _rows_axis(self, block: nn.Module) -> int | None:
        if block not in self.calls:
            return None
        before, after = self.calls[block].input, first_output(self.calls[block].output)
        if not (isinstance(before, Tensor) and isinstance(after, Tensor) and before.shape == after.shape):
            return None
        return next((axis for axis in range(after.ndim - 2) if after.shape[axis:][:2] == self._shape), None)

    def _gives_a_row_a_token(self, mlp: nn.Module) -> bool:
        output = first_output(self.calls[mlp].output) if mlp in self.calls else None
        rows, tokens = self._shape
        return isinstance(output, Tensor) and output.shape[:-1] in ((rows, tokens), (rows * tokens,))

    def _is_special_linear(self, module: nn.Module) -> bool:
        call = self.calls[module]
        return isinstance(module, nn.Linear) and not (
            isinstance(call.output, Tensor) and call.output.shape[-1] == module.out_features
        )

    def _final_norm(self, last_block: nn.Module, states: Tensor) -> nn.Module | None:
        """The modules that hand the last block's output on, until it has become the states."""
        if last_block not in self.calls or not self._is_per_token(
            state := first_output(self.calls[last_block].output)
        ):
            return None
        steps = nn.Sequential()
        for module in list(self.calls)[list(self.calls).index(last_block) + 1 :]:
            if _same(state, states):
                return steps
            if _same(self.calls[module].input, state):
                steps.append(module)
                state = self.calls[module].output
        return None


def left_out(architecture: Architecture) -> list[str]:
    """Notes on the internals that the audit does not read."""
    layers = len(architecture.blocks)
    if not present(architecture.readable_blocks) and not architecture.heads:
        return ["Its layers could not be read, so only its outputs are audited."]
    notes = []
    for what, modules in (
        ("Attention heads", architecture.attentions),
        ("Hidden states", architecture.readable_blocks),
        ("MLPs", architecture.mlps),
    ):
        if not (read_layers := present(modules)):
            notes.append(f"{what} were found in none of its layers, so the audit leaves them out.")
        elif len(read_layers) < layers:
            notes.append(
                f"{what} were found in {len(read_layers)} of its {layers} layers "
                f"({', '.join(map(str, read_layers))}, counted from 0), and are read there alone."
            )
    if not has_lens(architecture):
        notes.append("Its output head cannot read a layer's states, so the logit lens is left out.")
    if any(weight.ndim != 3 for weight in expert_weights(nn.ModuleList(architecture.blocks))):
        notes.append(
            "Its experts are kept in a form that LoRA cannot train, so LoRA leaves them as they are."
        )
    return notes


def has_lens(architecture: Architecture) -> bool:
    return architecture.final_norm is not None and None not in architecture.readable_blocks


def _only(modules: ByLayer, kept: list[bool]) -> ByLayer:
    return tuple(module if keep else None for module, keep in zip(modules, kept, strict=True))


def _same(first: Any, second: Any) -> bool:
    return (
        isinstance(first, Tensor)
        and isinstance(second, Tensor)
        and torch.equal(first.to(second).flatten(), second.flatten())
    )
