"""Typed results that are stored, and printed, as JSON."""

from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, model_serializer, model_validator

from unlearnscope.stats import Estimate

ByRole = dict[str, Estimate | None]


class Record(BaseModel):
    """In JSON, an `Estimate` called x is the keys x and x_interval, and a `ByRole` is x and x_intervals."""

    model_config = ConfigDict(frozen=True)
    interval_keys: ClassVar[dict[str, str]] = {"forget_vs_unseen_auc": "auc_interval", "score": "interval"}

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    @classmethod
    def _interval_key(cls, name: str) -> str | None:
        kind = cls.model_fields[name].annotation
        if kind in (Estimate, Estimate | None):
            return cls.interval_keys.get(name, f"{name}_interval")
        return f"{name}_intervals" if kind == ByRole else None

    @model_validator(mode="before")
    @classmethod
    def _join_intervals(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        keys = {name: cls._interval_key(name) for name in cls.model_fields if name in given}
        return given | {name: _joined(given[name], given[key]) for name, key in keys.items() if key in given}

    @model_serializer(mode="wrap")
    def _split_intervals(self, write: Any) -> dict[str, Any]:
        written = {}
        for name, value in write(self).items():
            if key := self._interval_key(name):
                written[name], written[key] = _split(getattr(self, name))
            else:
                written[name] = value
        return written


def _joined(value: Any, interval: Any) -> Any:
    if isinstance(value, dict):
        return {role: _joined(inner, interval[role]) for role, inner in value.items()}
    return None if value is None else Estimate(value, *interval)


def _split(figure: Estimate | ByRole | None) -> tuple[Any, Any]:
    if isinstance(figure, dict):
        values, intervals = zip(*map(_split, figure.values()), strict=True)
        return dict(zip(figure, values, strict=True)), dict(zip(figure, intervals, strict=True))
    return (None, None) if figure is None else (figure.value, figure.interval)
