"""A study's deck: its pinned views, or the ready slides if it has none."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from unlearnscope.export.stamp import stamp
from unlearnscope.stages.finished import finished
from unlearnscope.stages.results import StudyResults
from unlearnscope.store.pins import Pin
from unlearnscope.views.slide import Slide
from unlearnscope.views.slides.pinned import pinned_slide
from unlearnscope.views.slides.ready import ready_slides

EARLIER = "This view was pinned from an earlier study of this name."


@dataclass(frozen=True)
class DeckEntry:
    slide: Slide
    pin: Pin | None = None
    place: int = 0  # among that pin's exhibits
    is_earlier: bool = False  # pinned from an earlier study of this name


def ready_deck(results: StudyResults) -> list[Slide]:
    return ready_slides(finished(results))


def study_deck(
    results: StudyResults,
    pins: Sequence[Pin] = (),
    ready: Callable[[StudyResults], list[Slide]] = ready_deck,
) -> list[DeckEntry]:
    """A page passes a cached `ready`."""
    version = results.record.provenance.versions.get("unlearnscope", "")
    facts = {**stamp(results), "Versions": f"unlearnscope {version}"}
    origin = " · ".join(f"{label}: {text}" for label, text in facts.items())
    entries = []
    for pin in pins:
        for place, exhibit in enumerate(pin.exhibits):
            slide = replace(pinned_slide(exhibit, pin.caption), origin=origin)
            if is_earlier := not pin.is_of(results.record):
                slide = replace(slide, origin="", subject=f"{EARLIER} {slide.subject}")
            entries.append(DeckEntry(slide, pin, place, is_earlier))
    return entries or [DeckEntry(replace(slide, origin=origin)) for slide in ready(results)]
