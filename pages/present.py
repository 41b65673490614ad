"""Step through the study's slides, and export the study."""

from base64 import b64encode
from functools import partial
from html import escape as escape_html
from pathlib import Path

import streamlit as st

from unlearnscope import dashboard
from unlearnscope.dashboard.display import REVEAL, REVEAL_HELP
from unlearnscope.dashboard.slide_keys import slide_keys
from unlearnscope.export.deck import EARLIER, DeckEntry, ready_deck, study_deck
from unlearnscope.export.downloads import download_bytes, download_name
from unlearnscope.export.masked_views import exported, shows_other_facts, who_is_who
from unlearnscope.stages.results import StudyResults
from unlearnscope.store.pins import Pin, Pins
from unlearnscope.views.slide import Slide
from unlearnscope.views.slides.slide_files import slide_svg

# The picture holds the headline. The heading is there for screen readers.
STYLE = """<style>
.st-key-slide .headline { position: absolute; width: 1px; height: 1px; overflow: hidden; opacity: 0; }
.st-key-slide img { display: block; width: min(100%, (100vh - 15rem) * 16 / 9); outline: 1px solid #8885; }
</style>"""
PROJECTING = """<style>
[data-testid="stSidebar"], [data-testid="stHeader"] { display: none; }
.st-key-slide img {
  position: fixed; inset: 0; width: 100vw; height: 100vh; max-width: none; object-fit: contain;
  background: white; outline: none; z-index: 1;
}
.st-key-slide-controls {
  position: fixed; left: 0; bottom: 0; width: 100vw; padding: 0.5rem 1rem; z-index: 2;
  background: #8590a0; opacity: 0; transition: opacity 0.2s; animation: first-seconds 3s;
}
.st-key-slide-controls:hover, .st-key-slide-controls:has(:focus-visible) { opacity: 1; }
@keyframes first-seconds { 0%, 70% { opacity: 1; } }
</style>"""


@st.cache_data(max_entries=64, show_spinner=False)
def image_address(content: str, _slide: Slide) -> str:
    """`content` is the cache's key. As an image, an SVG can run no script and load nothing."""
    return f"data:image/svg+xml;base64,{b64encode(slide_svg(_slide).encode()).decode()}"


def show(slide: Slide) -> None:
    words = escape_html(" ".join(f"{slide.subject} {slide.note}".split()))
    with st.container(key="slide"):
        st.html(
            f'<h1 class="headline">{escape_html(slide.headline)}</h1>'
            f'<img src="{image_address(repr(slide), slide)}" alt="{words}">'
        )


def arrange(board: Pins, study: str, deck: list[DeckEntry], number: int) -> None:
    """It changes the stored pin, of which the slide may show the masked form."""
    entry, pins = deck[number - 1], board.list(study)
    pin = next((stored for stored in pins if entry.pin and stored.id == entry.pin.id), None)
    if pin is None:
        return

    def slides() -> list[str]:
        return [stored.id for stored in board.list(study) for _ in stored.exhibits]

    def move(steps: int) -> None:
        board.move(pin.id, steps)
        dashboard.address.write("slide", order.index(pin.id) + 1 if pin.id in (order := slides()) else 1)

    def remove(first: int, count: int) -> None:
        """The slide after them comes up, or else the last."""
        removals(study).append((pin, pins.index(pin), number))
        if others := pin.exhibits[:first] + pin.exhibits[first + count :]:
            board.edit(pin.id, exhibits=others)
        else:
            board.remove(pin.id)
        dashboard.address.write("slide", max(min(number - entry.place + first, len(slides())), 1))

    key = f"caption-{pin.id}"
    with st.popover("Arrange", icon=":material/edit:"):
        st.text_input(
            "Caption",
            pin.caption,
            max_chars=300,
            key=key,
            on_change=lambda: board.edit(pin.id, caption=st.session_state[key]),
        )
        with st.container(horizontal=True):
            st.button("Move earlier", on_click=move, args=(-1,), disabled=pin is pins[0])
            st.button("Move later", on_click=move, args=(1,), disabled=pin is pins[-1])
        with st.container(horizontal=True):
            whole = 0, len(pin.exhibits)
            st.button("Remove this view", on_click=remove, args=whole, help="With all its slides.")
            st.button("Remove this slide", on_click=remove, args=(entry.place, 1))


def removals(study: str) -> list[tuple[Pin, int, int]]:
    """Each pin as it was before, with its place among the pins and the number of the slide on screen."""
    return st.session_state.setdefault(f"removals-{study}", [])


def undo(board: Pins, study: str) -> None:
    if removals(study):
        pin, place, number = removals(study).pop()
        board.put_back(pin, place)
        dashboard.address.write("slide", number)


def presentation(results: StudyResults, reveal: bool, projecting: bool) -> DeckEntry:
    """Returns the entry on screen."""
    board, (study, pins) = Pins(results.store.home), exported(results, reveal)
    deck = study_deck(study, pins, lambda shown: dashboard.cached(ready_deck, shown))
    number = dashboard.address.read("slide", range(1, len(deck) + 1))
    entry = deck[number - 1]
    with st.container(horizontal=True, vertical_alignment="center", key="slide-controls"):
        slide_keys(number, len(deck), projecting)
        st.button(
            "Show the page" if projecting else "Slides only",
            help="Fill the window. Escape comes back." if not projecting else None,
            on_click=dashboard.address.write,
            args=("project", None if projecting else 1),
        )
        if pin := entry.pin:
            known = Path(__file__).with_name(f"{pin.page}.py").exists()  # a bundle's pin may name any page
            if known and st.button("Open the live view", icon=":material/open_in_new:"):
                live = next((stored.params for stored in board.list(results.name) if stored.id == pin.id), {})
                dashboard.open_page(pin.page, **{k: v for k, v in live.items() if k != "page"})
            if not dashboard.read_only():
                arrange(board, results.name, deck, number)
        if removals(results.name):
            st.button("Undo", icon=":material/undo:", on_click=undo, args=(board, results.name))
    show(entry.slide)
    return entry


def downloads(results: StudyResults, reveal: bool) -> None:
    offers = {
        "slides": ("Slides as PDF", "The slides above, with vector charts."),
        "html": (
            "HTML report",
            "One file that works offline: verdicts, pinned views, all figures and tables.",
        ),
        "csv": ("Tables as CSV", "A zip with a file for each table."),
        "latex": ("Tables as LaTeX", "A zip with a booktabs table in each file."),
        "bundle": (
            "Bundle",
            "All results and pins, without weights. Import it on another machine's Run page.",
        ),
    }
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader("Take it with you", anchor=False)
        pins = Pins(results.store.home).list(results.name)
        if results.is_private or any(shows_other_facts(pin, results) for pin in pins):
            dashboard.address.toggle(REVEAL, "reveal", help=f"In the slides and these files. {REVEAL_HELP}")
    for (kind, (label, meaning)), column in zip(offers.items(), st.columns(len(offers)), strict=True):
        with column:
            st.download_button(
                label,
                partial(download_bytes, results, kind, reveal),
                download_name(results, kind, reveal),
                icon=":material/download:",
                on_click="ignore",
                width="stretch",
            )
            dashboard.note(meaning)
    if results.is_private:
        people = st.expander("Who is who", key="who-is-who", on_change="rerun")
        if people.open:
            with people:
                dashboard.table(dashboard.cached(who_is_who, results))


results = dashboard.study_page(
    "Present", "Step through the study's slides, and export the study.", pin=False
).results
reveal, projecting = (bool(dashboard.address.read(name, (0, 1))) for name in ("reveal", "project"))
# The slide only covers the page. Buttons that moved would be made anew, and miss the keys meanwhile.
st.html(STYLE + PROJECTING * projecting)
shown = presentation(results, reveal, projecting)
if projecting:
    dashboard.end_page()
if not shown.pin and not dashboard.read_only():
    dashboard.note("These slides are ready-made. To show your own instead, press Pin on any results page.")
elif shown.is_earlier:
    st.info(f"{EARLIER} The report and the bundle leave it out.")
st.divider()
downloads(results, reveal)
