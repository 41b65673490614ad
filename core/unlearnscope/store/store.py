"""Stages by key, and studies as named lists of stages."""

import io
import json
import re
import shutil
from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unlearnscope.errors import UserError
from unlearnscope.records import StageResult
from unlearnscope.store import migration
from unlearnscope.store.atomic import HALF_WRITTEN
from unlearnscope.store.database import Connection, Database
from unlearnscope.store.home import DATABASE, make_private, resolved_home
from unlearnscope.store.schema import ITEM_TABLES
from unlearnscope.store.study_record import Place, StudyRecord

_STAGE_TABLES = ("stages", "arrays", *ITEM_TABLES)
_STUDY_TABLES = ("studies", "study_stages")
_AMONG = "WHERE stage IN (SELECT unnest(?::TEXT[]))"
_WEIGHTS = re.compile(r"[0-9a-f]{32}(?:\.partial)?")  # the name of a folder of weights


class Store:
    def __init__(self, home: str | Path | None = None) -> None:
        self.home = resolved_home(home)
        make_private(self.home)
        self.database = Database(self.home / DATABASE)

    def weights_folder(self, key: str) -> Path:
        return self.home / "weights" / key

    def kinds(self) -> dict[str, str]:
        """Every stage's key, and its kind."""
        return dict(self._rows("SELECT stage, kind FROM stages"))

    def written(self) -> dict[str, datetime]:
        """When each stage was stored. Weights are stored again if their files were missing."""
        return dict(self._rows("SELECT stage, created FROM stages"))

    def summary(self, key: str) -> dict[str, Any] | None:
        """None if the stage has not been computed."""
        return self.summaries([key]).get(key)

    def summaries(self, keys: Iterable[str]) -> dict[str, dict[str, Any]]:
        with self.database.reading() as connection:
            return _summaries(connection, list(keys))

    def table(self, key: str, name: str) -> pd.DataFrame:
        with self.database.reading() as connection:
            return _table(connection, key, name)

    def array_shape(self, key: str, name: str) -> tuple[int, ...]:
        """From the array's header."""
        ((start,),) = self._rows("SELECT npy[:256] FROM arrays WHERE stage = ? AND name = ?", key, name)
        np.lib.format.read_magic(header := io.BytesIO(start))
        return np.lib.format.read_array_header_1_0(header)[0]

    def get_many(self, keys: Iterable[str]) -> dict[str, StageResult]:
        """A few queries for all of them: a study has hundreds of stages."""
        keys = list(keys)
        tables: dict[str, dict[str, pd.DataFrame]] = {key: {} for key in keys}
        arrays: dict[str, dict[str, np.ndarray]] = {key: {} for key in keys}
        with self.database.reading() as connection:
            for name, columns in ITEM_TABLES.items():
                rows = connection.execute(f"SELECT * FROM {name} {_AMONG} ORDER BY position", [keys]).df()
                for key, of_stage in rows.groupby("stage"):
                    tables[str(key)][name] = of_stage[list(columns)].reset_index(drop=True)
            blobs = connection.execute(f"SELECT stage, name, npy FROM arrays {_AMONG}", [keys]).fetchall()
            summaries = _summaries(connection, keys)
        for key, name, data in blobs:
            arrays[key][name] = np.load(io.BytesIO(data), allow_pickle=False)
        return {key: StageResult(summaries.get(key, {}), tables[key], arrays[key]) for key in keys}

    def put(self, key: str, kind: str, result: StageResult) -> None:
        with self.database.writing() as connection:
            _put(connection, key, kind, result)

    def studies(self) -> list[str]:
        """Newest first."""
        return [name for (name,) in self._rows("SELECT study FROM studies ORDER BY created DESC")]

    def made_by_lists(self, name: str) -> list[str]:
        """The studies of the grid or the series of that name, oldest first. Not those of an earlier run."""
        return [
            record.name
            for record in map(self.study, self.studies()[::-1])
            if name in (record.settings.get("grid"), record.settings.get("series"))
            and not record.provenance.earlier_name
        ]

    def study(self, name: str) -> StudyRecord:
        with self.database.reading() as connection:
            rows = connection.execute(
                "SELECT settings, provenance FROM studies WHERE study = ?", [name]
            ).fetchall()
            links = connection.execute(
                'SELECT "checkpoint", slot, stage FROM study_stages WHERE study = ? ORDER BY position', [name]
            ).fetchall()
        if not rows:
            known = ", ".join(self.studies()) or "none yet; run one with `unlearnscope run --preset quick`"
            raise UserError(f"There is no study called {name} in {self.home}. Its studies: {known}.")
        settings, provenance = map(json.loads, rows[0])
        stages = {Place(checkpoint, slot): key for checkpoint, slot, key in links}
        return StudyRecord(name, settings, migration.provenance(provenance), stages)

    def saved_at(self, name: str) -> float | None:
        """When the study of that name was stored, in seconds since the epoch."""
        with self.database.reading() as connection:
            row = connection.execute("SELECT created FROM studies WHERE study = ?", [name]).fetchone()
        return row[0].timestamp() if row else None

    def questions_and_names(self, keys: Iterable[str]) -> set[str]:
        """What identifies the facts in these stages: the person's name, and else the question."""
        query = f"SELECT coalesce(nullif(name, ''), question) FROM facts {_AMONG}"
        return {text for (text,) in self._rows(query, list(keys)) if text}

    def save_study(
        self,
        study: StudyRecord,
        stages: Iterable[tuple[str, str, StageResult]] = (),
        earlier_as: str | None = None,
    ) -> None:
        """In one transaction, with the `stages` that the store lacks.

        A study of that name is replaced, or renamed `earlier_as`.
        """
        with self.database.writing() as connection:
            held = {key for (key,) in connection.execute("SELECT stage FROM stages").fetchall()}
            for key, kind, result in stages:
                if key not in held:
                    _put(connection, key, kind, result)
            if earlier_as:
                _rename(connection, study.name, earlier_as)
            for table in _STUDY_TABLES:
                connection.execute(f"DELETE FROM {table} WHERE study = ?", [study.name])
            connection.execute(
                "INSERT INTO studies VALUES (?, ?, ?, current_localtimestamp())",
                [study.name, json.dumps(study.settings), json.dumps(study.provenance.as_json())],
            )
            connection.executemany(
                "INSERT INTO study_stages VALUES (?, ?, ?, ?, ?)",
                [(study.name, place, *slot, key) for place, (slot, key) in enumerate(study.stages.items())],
            )

    def link(self, study: str, checkpoint: str, slot: str, key: str) -> None:
        """Add to a study a stage that was computed after its run."""
        with self.database.writing() as connection:
            connection.execute(
                'DELETE FROM study_stages WHERE study = ? AND "checkpoint" = ? AND slot = ?',
                [study, checkpoint, slot],
            )
            connection.execute(
                "INSERT INTO study_stages SELECT ?, max(position) + 1, ?, ?, ? FROM study_stages",
                [study, checkpoint, slot, key],
            )

    def delete_study(self, name: str, spared: Collection[str] = ()) -> None:
        """Erase a study, and every stage that no other study uses: an earlier run may have left any."""
        self._erase([key for key in self.unused(but=name) if key not in spared], [name])

    def unused(self, but: str = "") -> list[str]:
        """The stages of no study, or of none `but` this one: left by unfinished and earlier runs."""
        query = "SELECT stage FROM stages EXCEPT SELECT stage FROM study_stages WHERE study != ?"
        # A job that was killed may have written weights, whole or in part, and no row for them.
        stray = {folder.name for folder in self.home.glob("weights/*") if _WEIGHTS.fullmatch(folder.name)}
        stray -= set(self.kinds())
        return sorted(({key for (key,) in self._rows(query, but)} | stray) - self._named_weights(but))

    def delete_unused(self) -> None:
        self._erase(self.unused(), [])

    def weights_bytes(self, keys: Iterable[str]) -> int:
        return sum(file.stat().st_size for key in set(keys) for file in self.weights_folder(key).glob("*"))

    def _named_weights(self, but: str) -> set[str]:
        """The weights that a study was given by their folder, and those that such an adapter rests on."""
        texts = [settings for (settings,) in self._rows("SELECT settings FROM studies WHERE study != ?", but)]
        named: set[str] = set()
        while texts:
            for key in set(_WEIGHTS.findall(texts.pop())) - named:
                named.add(key)
                configs = self.weights_folder(key).glob("adapter_config.json")
                texts += [config.read_text("utf-8", "replace") for config in configs]
        return named

    def _erase(self, keys: list[str], studies: list[str]) -> None:
        for key in keys:  # first: on a full disk, this makes the room that the copy needs
            shutil.rmtree(self.weights_folder(key), ignore_errors=True)
            (self.home / "locks" / key).unlink(missing_ok=True)  # a key could confirm a guess at the facts
        for half_written in self.home.glob(HALF_WRITTEN):
            with suppress(OSError):
                half_written.unlink()
        dropped = dict.fromkeys(_STAGE_TABLES, ("stage", keys)) | dict.fromkeys(
            _STUDY_TABLES, ("study", studies)
        )
        self.database.erase(dropped)

    def _rows(self, query: str, *parameters: Any) -> list[Any]:
        with self.database.reading() as connection:
            return connection.execute(query, parameters).fetchall()


def _summaries(connection: Connection, keys: list[str]) -> dict[str, dict[str, Any]]:
    rows = connection.execute(f"SELECT stage, kind, summary FROM stages {_AMONG}", [keys]).fetchall()
    return {key: migration.stage_summary(kind, json.loads(summary)) for key, kind, summary in rows}


def _table(connection: Connection, key: str, name: str) -> pd.DataFrame:
    columns = ", ".join(f'"{column}"' for column in ITEM_TABLES[name])
    return connection.execute(f"SELECT {columns} FROM {name} WHERE stage = ? ORDER BY position", [key]).df()


def _put(connection: Connection, key: str, kind: str, result: StageResult) -> None:
    if connection.execute("SELECT 1 FROM stages WHERE stage = ?", [key]).fetchall():
        for stage_table in _STAGE_TABLES:
            connection.execute(f"DELETE FROM {stage_table} WHERE stage = ?", [key])
    summary = json.dumps(result.summary, allow_nan=False)
    connection.execute("INSERT INTO stages VALUES (?, ?, current_localtimestamp(), ?)", [key, kind, summary])
    for name, table in result.tables.items():
        connection.register("incoming", table[list(ITEM_TABLES[name])].assign(position=range(len(table))))
        connection.execute(f"INSERT INTO {name} BY NAME SELECT ? AS stage, * FROM incoming", [key])
    for name, array in result.arrays.items():
        np.save(data := io.BytesIO(), array, allow_pickle=False)
        connection.execute("INSERT INTO arrays VALUES (?, ?, ?)", [key, name, data.getvalue()])


def _rename(connection: Connection, name: str, new_name: str) -> None:
    ((settings, provenance),) = connection.execute(
        "SELECT settings, provenance FROM studies WHERE study = ?", [name]
    ).fetchall()
    # Out of its series of seeds too, or the means would count its seed twice.
    settings = {**json.loads(settings), "name": new_name, "series": None}
    provenance = {**json.loads(provenance), "earlier_name": name}
    connection.execute(
        "UPDATE studies SET study = ?, settings = ?, provenance = ? WHERE study = ?",
        [new_name, json.dumps(settings), json.dumps(provenance), name],
    )
    connection.execute("UPDATE study_stages SET study = ? WHERE study = ?", [new_name, name])
