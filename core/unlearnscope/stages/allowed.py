"""What a masked export keeps of a stage or a record. Whatever is not named is left out."""

from collections.abc import Callable, Iterator
from typing import Any

from pydantic import BaseModel

from unlearnscope.json_record import Record

MASKED = "[masked]"


class Allowed:
    """Each argument lists names, separated by spaces."""

    def __init__(
        self,
        record: type[BaseModel] | None = None,  # its fields are figures, and the words of its Literals stay
        *,
        figures: str = "",  # fields whose numbers stay, and whose text does not
        texts: str = "",  # fields whose text is unlearnscope's own; FIELD or PARENT.FIELD
        maps: str = "",  # fields whose keys are unlearnscope's own words
        counts: str = "",  # fields whose lists of whole numbers are no token ids
        tables: str = "",  # their texts are masked all the same
        arrays: str = "",  # other arrays are blanked
    ) -> None:
        self._choices = _choices(record) if record else {}
        self._texts, self._maps, self._counts = set(texts.split()), set(maps.split()), set(counts.split())
        self._fields = {*figures.split(), *self._texts, *self._maps, *self._counts, *self._choices}
        if record:
            self._fields |= {f"{name}_{end}" for name in self._choices for end in ("interval", "intervals")}
            self._fields |= set(Record.interval_keys.values())
        self.tables, self.arrays = set(tables.split()), set(arrays.split())

    def kept(self, value: Any, other_text: Callable[[str, str], str | None], path: str = "") -> Any:
        """Of JSON. `other_text` gets a field's name and text, and gives a substitute, or None to drop it."""
        name = path.rpartition(".")[2]
        if isinstance(value, dict):
            is_map = name.removesuffix("_intervals") in self._maps
            parts = {
                key: self.kept(
                    part,
                    other_text,
                    path if is_map and not isinstance(part, dict | list) else f"{name}.{key}",
                )
                for key, part in value.items()
                if is_map or key in self._fields
            }
            return {key: part for key, part in parts.items() if part is not None or value[key] is None}
        if isinstance(value, list):
            if name not in self._counts and value and all(type(item) is int for item in value):
                return []
            items = ((item, self.kept(item, other_text, path)) for item in value)
            return [kept for item, kept in items if kept is not None or item is None]
        is_ours = {name, path} & self._texts or value in self._choices.get(name, ())
        return other_text(name, value) if isinstance(value, str) and not is_ours else value


def _choices(record: type[BaseModel]) -> dict[str, list[str]]:
    """Each field of the record and of those within it, with the few words that it can be."""
    choices: dict[str, list[str]] = {}
    for part in _parts(record.model_json_schema()):
        for name, schema in part.get("properties", {}).items():
            words = (word for inner in _parts(schema) for word in inner.get("enum", ()))
            choices.setdefault(name, []).extend(words)
    return choices


def _parts(schema: Any) -> Iterator[dict[str, Any]]:
    if isinstance(schema, dict):
        yield schema
    for part in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        yield from _parts(part)
