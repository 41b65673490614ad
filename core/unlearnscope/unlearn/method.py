"""What the rest of the program knows of a method. The methods themselves are in `methods`."""

import hashlib
import importlib.util
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

from unlearnscope.errors import UserError, did_you_mean
from unlearnscope.study.fields import Count, Positive, Share
from unlearnscope.study.settings import Unlearning

Values = Mapping[str, Any]  # a method's settings, by name

_LORA_RATE_FACTOR = 5  # an adapter starts at zero and needs larger steps than the weights it stands for
_RATE_OF_USERS_METHOD = 5e-5


class Blocks(NamedTuple):
    """`number` blocks in a row. The last one lies at `depth`, a share of the model's."""

    depth: float
    number: int

    def among(self, block_count: int) -> range:
        last = round(self.depth * (block_count - 1))
        return range(max(last + 1 - self.number, 0), last + 1)


@dataclass(frozen=True)
class Method:
    function: Callable[..., Any]  # the loss of a `Step`, unless the method is `from_base` or `plans_course`
    function_name: str
    summary: str
    learning_rate: float
    settings: Mapping[str, float]
    kinds: Mapping[str, object]  # each setting's annotation; `Positive`, `Share` and `Count` are enforced
    needs_reference: bool = False  # it reads the original beside the model under training
    contrastive: bool = False  # its loss compares the texts of a batch, so the batch cannot be split
    from_base: bool = False  # it has no loss, and teaches the retain facts to the base model by itself
    plans_course: bool = False  # from a `Brief`, it makes its own examples, loss and optimiser
    extra_batches: Callable[[Values], int] | None = None  # that a step reads beside forget and retain
    only_trains: Callable[[Values], Blocks] | None = None
    code_digest: str = ""  # of a user's own method, so that editing it recomputes

    @classmethod
    def of(
        cls,
        function: Callable[..., Any],
        function_name: str,
        summary: str,
        learning_rate: float,
        inherits: Self | None = None,
        **traits: Any,
    ) -> Self:
        """Its settings are the function's arguments with a number as default, after those it `inherits`."""
        settings, kinds = (dict(inherits.settings), dict(inherits.kinds)) if inherits else ({}, {})
        for name, argument in inspect.signature(function).parameters.items():
            if isinstance(argument.default, int | float):
                settings[name], kinds[name] = argument.default, argument.annotation
        return cls(function, function_name, summary, learning_rate, settings, kinds, **traits)

    @property
    def identity(self) -> list[object]:
        """All of the method that decides the trained weights, for a stage's key."""
        return [self.function_name, self.code_digest, self.learning_rate, self.settings]

    @property
    def with_settings(self) -> Callable[..., Any]:
        return partial(self.function, **self._arguments)

    @property
    def batches(self) -> int:
        return 2 + (self.extra_batches(self._arguments) if self.extra_batches else 0)

    @property
    def trained_blocks(self) -> Blocks | None:
        """None if it trains all of them."""
        return self.only_trains(self._arguments) if self.only_trains else None

    def is_whole(self, setting: str) -> bool:
        return self.kinds[setting] == Count

    @property
    def _arguments(self) -> Values:
        return {name: int(value) if self.is_whole(name) else value for name, value in self.settings.items()}

    def set_by(self, entry: Unlearning) -> Self:
        """With a study's settings and rate in place of the defaults."""
        for name, value in entry.settings.items():
            if name not in self.settings:
                raise UserError(f"{entry.method} has no setting {name}. {did_you_mean(name, self.settings)}")
            if rule := _broken_rule(self.kinds[name], value):
                raise UserError(f"The setting {name} of {entry.method} must {rule}, not {value}.")
        if self.contrastive and entry.accumulation > 1:
            raise UserError(
                f"{entry.method} compares the texts of a batch with each other, so accumulation would change "
                "its loss. Leave accumulation at 1 and lower batch_size."
            )
        if self.from_base and entry.retain == "general":
            raise UserError(f'{entry.method} learns the retain facts again, so it needs retain = "facts".')
        if self.plans_course and entry.weights == "lora":
            raise UserError(f'{entry.method} changes the MLPs\' own matrices. Leave out weights = "lora".')
        adapts = entry.weights == "lora" and not self.from_base
        usual_rate = self.learning_rate * (_LORA_RATE_FACTOR if adapts else 1)
        settings = {name: float(value) for name, value in {**self.settings, **entry.settings}.items()}
        return replace(self, learning_rate=entry.learning_rate or usual_rate, settings=settings)


def _broken_rule(kind: object, value: float) -> str | None:
    if kind in (Positive, Count) and value <= 0:
        return "be above 0"
    if kind == Share and not 0 <= value <= 1:
        return "lie between 0 and 1"
    return "be a whole number" if kind == Count and value != int(value) else None


def users_method(reference: str) -> Method:
    """The one that FILE.py:function names. This runs the file."""
    file, _, name = reference.rpartition(":")
    module_spec = importlib.util.spec_from_file_location(Path(file).stem, file)
    if not Path(file).is_file() or module_spec is None or module_spec.loader is None:
        raise UserError(f"The method {reference} needs the Python file {file}, which does not exist.")
    module = importlib.util.module_from_spec(module_spec)
    module_spec.loader.exec_module(module)
    if not callable(loss := getattr(module, name, None)):
        raise UserError(f"{file} defines no function {name}.")
    digest = hashlib.sha256(Path(file).read_bytes()).hexdigest()
    return Method.of(
        loss, name, "A method of your own", _RATE_OF_USERS_METHOD, needs_reference=True, code_digest=digest
    )
