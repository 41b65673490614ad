"""What a bundle holds: a zip of a manifest, a Parquet file for each kind of table, npy arrays and pins."""

import io
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from unlearnscope.store import ITEM_TABLES
from unlearnscope.study.settings import Settings

BUNDLE_FORMAT = 1
MANIFEST = "manifest.json"
PINS = "pins.json"  # optional, and named only among the checksums

Key = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]  # a key also names a folder of weights
Word = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,100}$")]
NumberType = Annotated[str, Field(pattern=r"^[<>|][biuf][1248]$")]

_ARROW_TYPES = {
    "TEXT": pa.string(),
    "TEXT[]": pa.list_(pa.string()),
    "INTEGER": pa.int32(),
    "BOOLEAN": pa.bool_(),
    "FLOAT": pa.float32(),
    "DOUBLE": pa.float64(),
}


class StageEntry(Settings):
    kind: Word
    summary: dict[str, Any]
    arrays: dict[Word, NumberType]


class Manifest(Settings):
    format: int
    settings: dict[str, Any]
    provenance: dict[str, Any]
    slots: list[tuple[str, str, Key]]  # checkpoint, slot, stage
    stages: dict[Key, StageEntry]
    tables: list[Word]
    sha256: dict[str, str]  # of every other file


class ExhibitEntry(BaseModel):
    """The fields that a slide relies on are checked, and all others travel as they are."""

    model_config = ConfigDict(extra="allow")

    name: str = ""
    title: str
    headline: str = ""
    caption: str
    table: list[dict[str, str | bool | int | float | None]]
    spec: dict[str, Any] | None = None
    masked: "ExhibitEntry | None" = None  # what exports show in its place


class PinEntry(BaseModel):
    id: Word
    page: Word
    params: dict[str, str]
    caption: str
    exhibits: list[ExhibitEntry]


PIN_ENTRIES = TypeAdapter(list[PinEntry])


def table_file(name: str) -> str:
    return f"tables/{name}.parquet"


def array_file(key: str, name: str) -> str:
    return f"arrays/{key}/{name}.npy"


def table_schema(name: str) -> pa.Schema:
    columns = {"stage": "TEXT", **ITEM_TABLES[name]}
    return pa.schema({column: _ARROW_TYPES[kind] for column, kind in columns.items()})


def pack_array(array: np.ndarray) -> bytes:
    """As bytes [..., bytes of a number] in Fortran order: like bytes then lie together, and compress well."""
    planes = np.frombuffer(array.tobytes(), np.uint8).reshape(*array.shape, array.itemsize)
    np.save(data := io.BytesIO(), np.asfortranarray(planes), allow_pickle=False)
    return data.getvalue()


def unpack_array(data: bytes, dtype: str) -> np.ndarray:
    planes = np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
    if planes.dtype != np.uint8 or planes.shape[-1:] != (np.dtype(dtype).itemsize,):
        raise ValueError("an array is not of its stated type")
    return np.frombuffer(planes.tobytes(), dtype).reshape(planes.shape[:-1])
