"""Short connections to the DuckDB file, which admits one writing process or several readers, never both."""

import math
import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb
from filelock import FileLock

from unlearnscope.errors import RunStopped
from unlearnscope.store.home import is_open_to_others
from unlearnscope.store.schema import CREATE, STORE_FORMAT

Connection = duckdb.DuckDBPyConnection
_RETRY_SECONDS = 0.2
_HEADER_BYTES = 3 * 4096  # before a DuckDB file's first block
_LOG_START = b"d\0b"  # of every write-ahead log
_DAMAGE = {  # DuckDB's words, and ours
    "not a valid DuckDB": "it was emptied or overwritten",
    "is an existing extension": "it was overwritten by another kind of database",
    "read enough bytes": "it was cut short",
    "Corrupt": "a part of it was overwritten",
}
# Or DuckDB, on meeting a SQLite file, would download an extension to read it.
_NO_EXTENSIONS: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
# A file keeps this format in later writes. DuckDB 2's own is closed to the 1.x of many notebooks.
_STORAGE = "v1.0.0"
_UNWRITABLE = (duckdb.IOException, duckdb.FatalException, duckdb.TransactionException)


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.patience = 5.0  # seconds to wait for another program that holds the file
        self.on_wait: Callable[[], None] = lambda: None
        self._log = path.with_name(f"{path.name}.wal")
        self._whole_bytes = math.inf  # the file's size when it was last found to hold all its blocks

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self._connected(read_only=True) as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """One transaction."""
        with self._connected(read_only=False) as connection:
            connection.begin()
            yield connection
            connection.commit()

    def erase(self, dropped: Mapping[str, tuple[str, list[str]]]) -> None:
        """Drop, in each table named, the rows whose column holds one of the values.

        DELETE would leave their bytes in the file. So all else is copied, and the copy takes its place.
        """
        with self._connected(read_only=False, alone=True) as connection:
            try:
                connection.execute("CHECKPOINT")  # the log must not be replayed onto the copy
                with self._replacement() as copy, connection:
                    _copy_without(connection, copy, dropped)
            except _UNWRITABLE as error:
                raise RunStopped(
                    f"The store {self.path} could not be copied, which erasing needs: {error}. Free up to "
                    f"{self.path.stat().st_size / 1e6:.0f} MB and delete again. The other studies are whole."
                ) from error

    @contextmanager
    def _connected(self, read_only: bool, alone: bool = False) -> Iterator[Connection]:
        """`alone` also waits for a connection that this process holds, as a notebook may."""
        deadline = time.monotonic() + self.patience
        while True:
            # Our own processes and threads take turns, so that busy readers cannot starve a writer.
            with FileLock(self.path.with_suffix(".lock")):
                try:
                    if connection := self._open(read_only, alone):
                        with connection:
                            yield connection
                        return
                except duckdb.Error as error:
                    if how := next((ours for sign, ours in _DAMAGE.items() if sign in str(error)), None):
                        raise self._damaged(how, in_log="Corrupt WAL" in str(error)) from error
                    if not isinstance(error, _UNWRITABLE):
                        raise
                    raise RunStopped(
                        f"The store {self.path} could not be read or written: {error}. If the disk is full, "
                        "free some space and resume: finished stages are kept."
                    ) from error
            if time.monotonic() > deadline:
                raise RunStopped(
                    f"Another program holds the store {self.path} open, perhaps a notebook. Close its "
                    "connection and try again. Nothing is lost."
                )
            self.on_wait()
            time.sleep(_RETRY_SECONDS)

    def _open(self, read_only: bool, alone: bool) -> Connection | None:
        """None while another program holds the file."""
        if not self.path.exists():
            self._create()
        self._check_log()
        if (size := self.path.stat().st_size) < self._whole_bytes:
            if not (checked := self._connect_if_whole(size)):
                return None
            self._whole_bytes = size
            if read_only:
                return checked
            checked.close()
        self._whole_bytes = size
        connection = self._connect(read_only, alone)
        if connection and not read_only and is_open_to_others(self.path.parent):
            self._log.touch(0o600)  # or DuckDB would make it readable by all
        return connection

    def _check_log(self) -> None:
        with suppress(FileNotFoundError), self._log.open("rb") as log:
            if not _LOG_START.startswith(log.read(len(_LOG_START))):
                raise self._damaged("it was overwritten", in_log=True)

    def _connect_if_whole(self, size: int) -> Connection | None:
        """Read-only, as DuckDB would write over the damage of a file that was cut short."""
        if connection := self._connect(read_only=True):
            with ExitStack() as on_error:
                on_error.enter_context(connection)
                if _lacks_blocks(connection, size):
                    raise self._damaged("it was cut short")
                on_error.pop_all()
        return connection

    def _damaged(self, how: str, in_log: bool = False) -> RunStopped:
        if in_log:
            return RunStopped(
                f"The store's log {self._log} is damaged: {how}. It was left as it is. Move it out of the "
                "home to go on. It holds only the latest writes, and running their study again repeats them."
            )
        return RunStopped(
            f"The store {self.path} is damaged: {how}. It was left as it is. Put a backup in its place. Or "
            f"move it out of the home, with {self._log.name} if there is one, and a new store is made: then "
            "import your bundles, or run the studies again."
        )

    def _connect(self, read_only: bool, alone: bool = False) -> Connection | None:
        try:
            connection = _connection(self.path, read_only, alone)
        except (duckdb.IOException, duckdb.ConnectionException) as error:
            if any(sign in str(error) for sign in ("set lock", "different configuration", "another process")):
                return None
            if "database file with version number" in str(error):
                raise RunStopped(
                    f"The store {self.path} was written by a newer DuckDB than this {duckdb.__version__}. "
                    "Run `pip install --upgrade duckdb`, or choose another home. Nothing is lost."
                ) from error
            raise
        try:
            (stated,) = connection.execute("SELECT format FROM meta").fetchall()[0]
        except (duckdb.CatalogException, duckdb.BinderException):
            stated = None
        if stated == STORE_FORMAT:
            return connection
        connection.close()
        if stated is None:
            raise RunStopped(f"{self.path} is a database of some other program. Choose another home.")
        raise RunStopped(
            f"The store {self.path} has format {stated}, and this release reads format {STORE_FORMAT}. "
            "Upgrade unlearnscope, or choose another home."
        )

    def _create(self) -> None:
        config: dict[str, Any] = {"storage_compatibility_version": _STORAGE}
        with self._replacement() as new, duckdb.connect(new, config=config) as connection:
            for statement in CREATE:
                connection.execute(statement)

    @contextmanager
    def _replacement(self) -> Iterator[Path]:
        """A path at which to make the file anew. It takes the old one's place at once, or not at all."""
        target = self.path.resolve()
        folder = target.with_name(f"{target.name}.next")
        for leftover in (folder, target.with_name(f"{target.name}.tmp")):  # of a process that was killed
            shutil.rmtree(leftover, ignore_errors=True)
        folder.mkdir(0o700)
        try:
            yield (new := folder / target.name)
            with new.open("r+b") as file:
                os.fsync(file.fileno())
            with suppress(PermissionError):  # some file systems have no modes
                new.chmod(0o600)
            new.replace(target)
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def _copy_without(connection: Connection, copy: Path, dropped: Mapping[str, tuple[str, list[str]]]) -> None:
    """Tables and views that the user added go along."""
    ((database,),) = connection.execute("SELECT current_database()").fetchall()
    location = str(copy).replace("'", "''")
    connection.execute(f"ATTACH '{location}' AS erased (STORAGE_VERSION '{_STORAGE}')")
    connection.execute(f"COPY FROM DATABASE {_quoted(database)} TO erased (SCHEMA)")
    listing = "SELECT schema_name, table_name FROM duckdb_tables() WHERE database_name = ? ORDER BY table_oid"
    for schema, name in connection.execute(listing, [database]).fetchall():
        table = f"{_quoted(schema)}.{_quoted(name)}"
        query = f"INSERT INTO erased.{table} FROM {_quoted(database)}.{table}"
        if schema == "main" and name in dropped:
            column, values = dropped[name]
            connection.execute(f"{query} WHERE {column} NOT IN (SELECT unnest(?::TEXT[]))", [values])
        else:
            connection.execute(query)
    connection.execute("CHECKPOINT erased")  # DETACH would hide that the disk is full
    connection.execute("DETACH erased")


def _quoted(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))


def _connection(path: Path, read_only: bool, alone: bool) -> Connection:
    try:
        return duckdb.connect(path, read_only=read_only, config=_NO_EXTENSIONS)
    except duckdb.ConnectionException as error:
        if alone or "different configuration" not in str(error):
            raise
    # This process has it open already, as a notebook may, and its connections must share their settings.
    return duckdb.connect(path, read_only=read_only)


def _lacks_blocks(connection: Connection, size: int) -> bool:
    """Whether a table rests on a block past the file's end. DuckDB itself cuts off free blocks."""
    ((blocks, block_bytes),) = connection.execute(
        "SELECT total_blocks, block_size FROM pragma_database_size()"
    ).fetchall()
    if (held := (size - _HEADER_BYTES) // block_bytes) >= blocks:
        return False
    query = "SELECT 1 FROM pragma_storage_info(?) WHERE list_max([block_id] || additional_block_ids) >= ?"
    tables = connection.execute("SHOW TABLES").fetchall()
    return any(connection.execute(query, [table, held]).fetchall() for (table,) in tables)
