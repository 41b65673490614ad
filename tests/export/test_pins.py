from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from unlearnscope.errors import UserError
from unlearnscope.store.pins import Pins


def captions(pins, study=None):
    return "".join(pin.caption for pin in pins.list(study))


def test_pins_are_ordered_within_their_study(own_store, renamed):
    renamed("other")
    pins = Pins(own_store.home)
    a, _, b, c = (
        pins.add("other" if name == "x" else "tiny", "heads", {"k": "3"}, name, []) for name in "axbc"
    )
    pins.move(a.id, 1)
    assert captions(pins, "tiny") == "bac"
    pins.move(c.id, -9)
    pins.edit(b.id, caption="B")
    pins.remove(a.id)
    assert captions(Pins(own_store.home), "tiny") == "cB"
    pins.remove_study("tiny")
    assert captions(pins) == "x"


def test_no_pin_is_lost_when_several_tabs_add_at_once(own_store):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: Pins(own_store.home).add("tiny", "lab", {}, name, []), "abcdefgh"))
    assert sorted(captions(Pins(own_store.home))) == list("abcdefgh")


def test_a_pin_knows_a_later_study_of_the_same_name(own_store):
    pin, record = Pins(own_store.home).add("tiny", "lab", {}, "", []), own_store.study("tiny")
    assert pin.is_of(record)
    assert not pin.is_of(replace(record, stages={**record.stages, ("", "findings"): "0" * 32}))


@pytest.mark.parametrize(("content", "message"), [('{"format": 2}', "has format 2"), ("[1", "damaged")])
def test_an_unreadable_file_is_left_untouched(own_store, content, message):
    (path := own_store.home / "pins.json").write_text(content)
    with pytest.raises(UserError, match=message):
        Pins(own_store.home).add("tiny", "lab", {}, "", [])
    assert path.read_text() == content
