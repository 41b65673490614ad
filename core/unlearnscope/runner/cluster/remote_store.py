"""Workers never open the database: an actor on the driver's node reads and writes it for them."""

from functools import partialmethod
from pathlib import Path
from typing import Any

from unlearnscope.errors import UserError
from unlearnscope.store import Store


class StoreKeeper:
    """The actor. It also collects the stages' progress."""

    def __init__(self, home: Path, patience: float) -> None:
        self._store = Store(home)
        self._store.database.patience = patience
        self._shares: dict[int, float | None] = {}

    def call(self, method: str, *arguments: Any) -> Any:
        try:
            return getattr(self._store, method)(*arguments)
        except UserError as error:
            return error

    def note(self, stage: int, share: float | None) -> None:
        """None: the stage has ended."""
        self._shares[stage] = share

    def shares(self) -> dict[int, float | None]:
        return self._shares


class RemoteStore(Store):
    def __init__(self, home: Path, keeper: Any) -> None:
        self.home, self._keeper = home, keeper

    def _ask(self, method: str, *arguments: Any) -> Any:
        import ray

        if isinstance(answer := ray.get(self._keeper.call.remote(method, *arguments)), UserError):
            raise answer
        return answer


for _method in ("kinds", "summaries", "table", "array_shape", "get_many", "put"):
    setattr(RemoteStore, _method, partialmethod(RemoteStore._ask, _method))
