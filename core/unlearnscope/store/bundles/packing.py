"""Pack a study, without its weights, into one file."""

import hashlib
import io
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from unlearnscope.records import StageResult
from unlearnscope.store import StudyRecord
from unlearnscope.store.bundles import contents
from unlearnscope.store.pins import Pin


def pack_study(record: StudyRecord, stages: Mapping[str, StageResult], pins: Sequence[Pin]) -> bytes:
    """`stages` are by key."""
    kinds = {key: place.kind for place, key in record.stages.items()}
    stages = {key: stages[key] for key in sorted(stages)}
    tables = sorted({name for stage in stages.values() for name in stage.tables})
    sha256 = {}
    with zipfile.ZipFile(bundle := io.BytesIO(), "w") as archive:
        for name, data in chain(_files(stages, tables), _pins_file(pins, record)):
            sha256[name] = hashlib.sha256(data).hexdigest()
            _add(archive, name, data)
        manifest = contents.Manifest(
            format=contents.BUNDLE_FORMAT,
            settings=dict(record.settings),
            provenance=record.provenance.as_json(),
            slots=[(*slot, key) for slot, key in record.stages.items()],
            stages={key: _entry(kinds[key], stage) for key, stage in stages.items()},
            tables=tables,
            sha256=sha256,
        )
        _add(archive, contents.MANIFEST, manifest.model_dump_json().encode())
    return bundle.getvalue()


def _entry(kind: str, stage: StageResult) -> contents.StageEntry:
    arrays = {name: array.dtype.str for name, array in sorted(stage.arrays.items())}
    return contents.StageEntry(kind=kind, summary=dict(stage.summary), arrays=arrays)


def _files(stages: Mapping[str, StageResult], tables: list[str]) -> Iterator[tuple[str, bytes]]:
    for name in tables:
        parts = [
            stage.tables[name].assign(stage=key) for key, stage in stages.items() if name in stage.tables
        ]
        table = pa.Table.from_pandas(pd.concat(parts), contents.table_schema(name), preserve_index=False)
        parquet.write_table(table.replace_schema_metadata(), data := io.BytesIO(), compression="none")
        yield contents.table_file(name), data.getvalue()
    for key, stage in stages.items():
        for name, array in sorted(stage.arrays.items()):
            yield contents.array_file(key, name), contents.pack_array(array)


def _pins_file(pins: Sequence[Pin], record: StudyRecord) -> Iterator[tuple[str, bytes]]:
    """Without the pins of an earlier study of this name, which show other results."""
    if entries := contents.PIN_ENTRIES.validate_python([vars(pin) for pin in pins if pin.is_of(record)]):
        yield contents.PINS, contents.PIN_ENTRIES.dump_json(entries, exclude_unset=True)


def _add(archive: zipfile.ZipFile, name: str, data: bytes) -> None:
    undated = zipfile.ZipInfo(name)  # so that the same study gives the same bytes
    archive.writestr(undated, data, zipfile.ZIP_DEFLATED)
