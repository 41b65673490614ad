"""The views that were pinned for a presentation, in one JSON file of the home."""

import hashlib
import json
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from unlearnscope.errors import UserError
from unlearnscope.records import ExhibitRecord
from unlearnscope.store import migration
from unlearnscope.store.atomic import write_atomically
from unlearnscope.store.store import Store
from unlearnscope.store.study_record import FINDINGS_PLACE, StudyRecord

PINS_FORMAT = 1


@dataclass(frozen=True)
class Pin:
    """A view as it was when pinned: it does not change if the study is run again."""

    id: str
    study: str
    page: str
    params: dict[str, str]  # the address of the live view
    caption: str
    exhibits: list[ExhibitRecord]
    run: str | None = None  # tells this study from a later one of the same name

    @staticmethod
    def of(stored: Mapping[str, Any]) -> "Pin":
        return Pin(**{**stored, "exhibits": list(map(migration.pinned_exhibit, stored["exhibits"]))})

    def is_of(self, study: StudyRecord) -> bool:
        return (self.study, self.run) == (study.name, _run(study))

    def made_of(self, study: StudyRecord) -> "Pin":
        return replace(self, study=study.name, run=_run(study))


def _run(study: StudyRecord) -> str | None:
    return study.stages.get(FINDINGS_PLACE)


def _compared_with(pin: Pin) -> list[str]:
    return [name.replace("%2C", ",") for name in pin.params.get("with", "").split(",") if name]


class Pins:
    def __init__(self, home: Path) -> None:
        self._path = Path(home) / "pins.json"

    def add(
        self,
        study: str,
        page: str,
        params: Mapping[str, str],
        caption: str,
        exhibits: Sequence[ExhibitRecord],
    ) -> Pin:
        run = _run(Store(self._path.parent).study(study))
        pin = Pin(secrets.token_hex(4), study, page, dict(params), caption, [*exhibits], run)
        self._change(lambda pins: [*pins, pin])
        return pin

    def receive(self, study: str, arriving: Sequence[Pin]) -> int:
        """Add a bundle's pins after the study's own, but none that it has. Returns how many were added."""
        run = _run(Store(self._path.parent).study(study))
        added: list[Pin] = []

        def joined(pins: list[Pin]) -> list[Pin]:
            for pin in arriving:
                # An id is unique in the home, and another study may have come with the same pins.
                second_id = hashlib.sha256(f"{study}/{pin.id}".encode()).hexdigest()[:8]
                owners = {held.id: held.study for held in (*pins, *added)}
                if study not in (owners.get(pin.id), owners.get(second_id)):
                    own_id = second_id if pin.id in owners else pin.id
                    params = {**pin.params, "study": study}
                    added.append(replace(pin, id=own_id, study=study, params=params, run=run))
            return [*pins, *added]

        self._change(joined)
        return len(added)

    def remove(self, pin_id: str) -> None:
        self._change(lambda pins: [pin for pin in pins if pin.id != pin_id])

    def put_back(self, pin: Pin, place: int) -> None:
        """As it was before it, or a slide of it, was removed. `place` is among its study's pins."""

        def restored(pins: list[Pin]) -> list[Pin]:
            if any(held.id == pin.id for held in pins):  # its caption and its place may have changed since
                return [replace(held, exhibits=pin.exhibits) if held.id == pin.id else held for held in pins]
            of_study = [held for held in pins if held.study == pin.study]
            of_study.insert(place, pin)
            return [*(held for held in pins if held.study != pin.study), *of_study]

        self._change(restored)

    def remove_study(self, study: str) -> int:
        """Returns how many pins of other studies went too, as they showed this one beside their own."""
        gone = [pin for pin in self.list() if study in (pin.study, *_compared_with(pin))]
        self._change(lambda pins: [pin for pin in pins if pin not in gone])
        return sum(pin.study != study for pin in gone)

    def rename_study(self, study: str, name: str) -> None:
        def renamed(pin: Pin) -> Pin:
            if pin.study == study:
                return replace(pin, study=name, params={**pin.params, "study": name})
            if study not in (others := _compared_with(pin)):
                return pin
            listed = ",".join((name if other == study else other).replace(",", "%2C") for other in others)
            return replace(pin, params={**pin.params, "with": listed})

        self._change(lambda pins: [renamed(pin) for pin in pins])

    def carry_over(self, earlier: StudyRecord, later: StudyRecord) -> None:
        """To a run that holds all of the earlier one, so that its pins are still true."""
        self._change(lambda pins: [pin.made_of(later) if pin.is_of(earlier) else pin for pin in pins])

    def edit(self, pin_id: str, **changes: Any) -> None:
        self._change(lambda pins: [replace(pin, **changes) if pin.id == pin_id else pin for pin in pins])

    def move(self, pin_id: str, steps: int) -> None:
        """Later among its study's pins, or earlier if `steps` is negative."""

        def moved(pins: list[Pin]) -> list[Pin]:
            chosen = next((pin for pin in pins if pin.id == pin_id), None)
            if chosen is None:
                return pins
            of_study = [pin for pin in pins if pin.study == chosen.study]
            place = of_study.index(chosen)
            of_study.insert(max(place + steps, 0), of_study.pop(place))
            return [*(pin for pin in pins if pin.study != chosen.study), *of_study]

        self._change(moved)

    def _change(self, change: Callable[[list[Pin]], list[Pin]]) -> None:
        with FileLock(self._path.with_suffix(".lock")):
            content = {"format": PINS_FORMAT, "pins": [asdict(pin) for pin in change(self.list())]}
            write_atomically(self._path, json.dumps(content).encode())

    def list(self, study: str | None = None) -> list[Pin]:
        """In the order they are presented."""
        try:
            content = json.loads(self._path.read_bytes())
            if content["format"] > PINS_FORMAT:
                raise UserError(
                    f"{self._path} has format {content['format']}, and this release reads format "
                    f"{PINS_FORMAT}. Upgrade unlearnscope."
                )
            pins = [Pin.of(pin) for pin in content["pins"]]
        except FileNotFoundError:
            return []
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"The pinned views in {self._path} are damaged. Delete that file.") from error
        return [pin for pin in pins if study in (None, pin.study)]
