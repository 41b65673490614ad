"""Short connections to the DuckDB file, which admits one writing process or several readers, never both."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
from filelock import FileLock

from unlearnscope.errors import RunStopped
from unlearnscope.store.schema import CREATE, STORE_FORMAT

Connection = duckdb.DuckDBPyConnection
_RETRY_SECONDS = 0.2


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.patience = 5.0  # seconds to wait for another program that holds the file
        self.on_wait: Callable[[], None] = lambda: None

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

    @contextmanager
    def _connected(self, read_only: bool) -> Iterator[Connection]:
        deadline = time.monotonic() + self.patience
        while True:
            # Our own processes and threads take turns, so that busy readers cannot starve a writer.
            with FileLock(self.path.with_suffix(".lock")):
                try:
                    if connection := self._open(read_only):
                        with connection:
                            yield connection
                        return
                except (duckdb.IOException, duckdb.FatalException, duckdb.TransactionException) as error:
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

    def _open(self, read_only: bool) -> Connection | None:
        """None while another program holds the file."""
        if not self.path.exists():
            self._create()
        try:
            connection = duckdb.connect(self.path, read_only=read_only)
        except (duckdb.IOException, duckdb.ConnectionException) as error:
            if any(sign in str(error) for sign in ("set lock", "different configuration", "another process")):
                return None
            raise
        try:
            (found,) = connection.execute("SELECT format FROM meta").fetchall()[0]
        except (duckdb.CatalogException, duckdb.BinderException):
            found = None
        if found == STORE_FORMAT:
            return connection
        connection.close()
        if found is None:
            raise RunStopped(f"{self.path} is a database of some other program. Choose another home.")
        raise RunStopped(
            f"The store {self.path} has format {found}, and this release reads format {STORE_FORMAT}. "
            "Upgrade unlearnscope, or choose another home."
        )

    def _create(self) -> None:
        partial_path = self.path.with_suffix(".new")
        for leftover in partial_path.parent.glob(f"{partial_path.name}*"):
            leftover.unlink()
        with duckdb.connect(partial_path) as connection:
            for statement in CREATE:
                connection.execute(statement)
        partial_path.rename(self.path)
