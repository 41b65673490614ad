"""Read a bundle, trusting nothing in it. No name in it is ever used as a path."""

import hashlib
import io
import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa
from pyarrow import parquet
from pydantic import ValidationError

from unlearnscope.errors import UserError
from unlearnscope.facts.read.formats.parquet import small_batches
from unlearnscope.facts.read.limits import Limit
from unlearnscope.records import StageResult
from unlearnscope.store import FACTS_PLACE, FINDINGS_PLACE, ITEM_TABLES, migration
from unlearnscope.store.bundles import contents
from unlearnscope.store.pins import Pin

_REMEDY = "Copy the cluster's home instead, or export a smaller study."
UNPACKED_BYTES = Limit(8_000_000_000, "bytes once unpacked", _REMEDY)
MANIFEST_BYTES = Limit(200_000_000, "bytes of manifest", _REMEDY)
PINS_BYTES = Limit(200_000_000, "bytes of pinned views", "Remove some pins, and export it again.")
ROWS = Limit(50_000_000, "rows in a table", _REMEDY)

# What zipfile, zlib, json, pyarrow and numpy raise when their input is not what it claims to be.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, pa.ArrowException, EOFError, OSError),
    *(ValueError, TypeError, OverflowError, RuntimeError, MemoryError),
)


def read_bundle(source: Path | IO[bytes], label: str) -> tuple[contents.Manifest, dict[str, StageResult]]:
    """`label` is what messages call the file."""
    with _opened(source, label) as (archive, manifest):
        return manifest, _stages(archive, manifest, label)


def read_pins(source: Path | IO[bytes], label: str) -> list[Pin]:
    """They belong to no study yet. Their charts are not checked here, but when they are drawn."""
    with _opened(source, label) as (archive, manifest):
        if contents.PINS not in manifest.sha256:
            return []
        PINS_BYTES.check(_member(archive, contents.PINS).file_size, label)
        try:
            entries = contents.PIN_ENTRIES.validate_json(_checked(archive, manifest, contents.PINS))
        except ValidationError:
            raise ValueError("its pinned views are not valid") from None
        return [Pin.of({"study": "", **entry.model_dump(exclude_unset=True)}) for entry in entries]


@contextmanager
def _opened(source: Path | IO[bytes], label: str) -> Iterator[tuple[zipfile.ZipFile, contents.Manifest]]:
    try:
        with zipfile.ZipFile(source) as archive:
            UNPACKED_BYTES.check(sum(member.file_size for member in archive.infolist()), label)
            yield archive, _manifest(archive, label)
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise UserError(f"The bundle {label} cannot be read: {error.strerror}.") from error
    except _DAMAGE as error:
        raise UserError(
            f"{label} is damaged, or is not an unlearnscope bundle ({_cause(error)}). Nothing was imported. "
            "Copy it again, or export it again with `unlearnscope export STUDY --format bundle`."
        ) from error


def _cause(error: Exception) -> str:
    if isinstance(error, ValidationError):
        return (
            f"its manifest has no valid {error.errors()[0]['loc'][0] if error.errors()[0]['loc'] else 'form'}"
        )
    return str(error).partition("\n")[0][:200] or "it ends too soon"


def _member(archive: zipfile.ZipFile, name: str) -> zipfile.ZipInfo:
    try:
        member = archive.getinfo(name)
    except KeyError:
        raise ValueError(f"{name} is missing") from None
    # zipfile holds only these two methods to the stated size while it unpacks.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} is compressed in an unknown way")
    return member


def _read(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    with archive.open(member) as file:
        return file.read(member.file_size + 1)


def _manifest(archive: zipfile.ZipFile, label: str) -> contents.Manifest:
    member = _member(archive, contents.MANIFEST)
    MANIFEST_BYTES.check(member.file_size, label)
    content = json.loads(_read(archive, member))
    stated = content.get("format") if isinstance(content, dict) else None
    if isinstance(stated, int) and stated > contents.BUNDLE_FORMAT:
        raise UserError(
            f"The bundle {label} has format {stated}, and this release reads format "
            f"{contents.BUNDLE_FORMAT}. Upgrade unlearnscope."
        )
    json.dumps(content, allow_nan=False, ensure_ascii=False).encode()  # the store takes only strict JSON
    manifest = contents.Manifest.model_validate(content)
    migration.provenance(manifest.provenance)
    if unknown := set(manifest.tables) - set(ITEM_TABLES):
        raise ValueError(f"{min(unknown)} is no table of the store")
    if {key for _, _, key in manifest.slots} != set(manifest.stages):
        raise ValueError("its stages are not those of its study")
    if not {FACTS_PLACE, FINDINGS_PLACE} <= {(checkpoint, slot) for checkpoint, slot, _ in manifest.slots}:
        raise ValueError("its study has no facts or no findings")
    return manifest


def _checked(archive: zipfile.ZipFile, manifest: contents.Manifest, name: str) -> bytes:
    data = _read(archive, _member(archive, name))
    if hashlib.sha256(data).hexdigest() != manifest.sha256.get(name):
        raise ValueError(f"{name} fails its checksum")
    return data


def _stages(archive: zipfile.ZipFile, manifest: contents.Manifest, label: str) -> dict[str, StageResult]:
    tables: dict[str, dict[str, pd.DataFrame]] = {key: {} for key in manifest.stages}
    for name in manifest.tables:
        for key, rows in _table_parts(_checked(archive, manifest, contents.table_file(name)), name, label):
            if key not in tables:
                raise ValueError(f"the table {name} has rows of an unknown stage")
            tables[key][name] = rows
    stages = {}
    for key, entry in manifest.stages.items():
        arrays = {
            name: contents.unpack_array(_checked(archive, manifest, contents.array_file(key, name)), dtype)
            for name, dtype in entry.arrays.items()
        }
        stages[key] = StageResult(entry.summary, tables[key], arrays)
    return stages


def _table_parts(data: bytes, name: str, label: str) -> Iterator[tuple[str, pd.DataFrame]]:
    file = parquet.ParquetFile(io.BytesIO(data))
    groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
    ROWS.check(sum(group.num_rows for group in groups), label)
    UNPACKED_BYTES.check(sum(group.total_byte_size for group in groups), label)
    if not file.schema_arrow.equals(contents.table_schema(name)):
        raise ValueError(f"the table {name} has the wrong columns")
    # Parquet stores a repeated text once, so measure the table before holding all of it.
    for size in accumulate(batch.nbytes for batch in small_batches(file)):
        UNPACKED_BYTES.check(size, label)
    table = file.read()
    table.validate(full=True)
    for key, rows in table.to_pandas(ignore_metadata=True).groupby("stage"):
        yield str(key), rows
