"""What the tables of a study file are made of."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field

Table = dict[str, Any]  # of a study file, before it is checked
Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Share = Annotated[float, Field(ge=0, le=1)]
Panel = Literal["controls", "facts", "attacks", "benchmark", "prompt", "audit and machine"]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


def table_class(outer: type[Settings], key: str) -> type[Settings] | None:
    """The class of the table, or of the tables, under a key. None if the key holds a plain value."""
    annotation = outer.model_fields[key].annotation
    kinds = (annotation, *get_args(annotation))
    return next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, Settings)), None)


@dataclass(frozen=True)
class Offered:
    """Marks a setting as an option of `audit`: a keyword in Python, a flag, and a field of the Run form."""

    label: str  # of the form's field
    help: str
    _: KW_ONLY
    name: str = ""  # of the keyword and the flag, if that is not the setting's
    metavar: str | None = None  # stands for the flag's value in --help
    placeholder: str | None = None  # shown in the empty field
    panel: Panel = "audit and machine"  # the part of the form that holds the field
    shape: Literal["line", "paragraph", "list"] = "line"  # of a text field; a list has an item a line
    spell: Callable[[str], str] = str  # a choice, as the form shows it
    parse: Callable[[Any], Any] | None = None  # from the option's value to the setting's, if they differ
