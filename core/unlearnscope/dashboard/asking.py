"""Hand requests to the home's model process, and wait for them on a page."""

import hashlib
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from unlearnscope.dashboard import address
from unlearnscope.dashboard.access import read_only, store
from unlearnscope.dashboard.escaping import escape
from unlearnscope.dashboard.page_frame import end_page
from unlearnscope.errors import UserError
from unlearnscope.runner.asking.models import check_askable, missing_download, why_no_weights
from unlearnscope.runner.asking.process import IDLE_SECONDS, ModelProcess
from unlearnscope.runner.asking.requests import Download, Reply, Request
from unlearnscope.stages.finished import OpenedStudy
from unlearnscope.store import FINDINGS_PLACE

_POLL_SECONDS = 0.1


@st.cache_resource(show_spinner=False)
def _process_at(home: Path) -> ModelProcess:
    return ModelProcess(home)


class Asking:
    """For one drawing of a page. What stands in the way of an answer is said in `notices`."""

    def __init__(self, study: OpenedStudy, notices: DeltaGenerator) -> None:
        self._study, self._notices, self._process = study, notices, _process_at(store().home)
        run = store().edition(study.results.key(*FINDINGS_PLACE)) + study.settings.model_dump_json()
        self.edition = hashlib.sha256(run.encode()).hexdigest()

    def askable(self, names: Sequence[str]) -> list[str]:
        """Those that can answer now. A download, or a model's own code, waits for a click."""
        with self._notices:
            if read_only():
                st.info("This dashboard is read-only, so it runs no model. It shows the stored answers.")
                return []
            try:
                check_askable(self._study.results)
            except UserError as error:
                st.info(escape(error))
                return []
            if lacking := {name: why for name in names if (why := why_no_weights(self._study, name))}:
                st.info(escape(" ".join(lacking.values())))
            names = [name for name in names if name not in lacking]
            return names if names and self._is_trusted() and self._is_downloaded(names) else []

    def replies(
        self, requests: Sequence[Request], watch: Callable[[list[Reply]], object] = lambda _: None
    ) -> list[Reply]:
        """`watch` is shown them as they grow. If the process is in trouble, the page ends here."""
        assert not read_only()
        tickets = self._process.submit(st.session_state.setdefault("visitor", uuid.uuid4()), requests)
        shown: list[Reply] = []
        while not self._process.wait(tickets, _POLL_SECONDS if shown else 0):
            if trouble := self._process.trouble():
                with self._notices, st.container(horizontal=True, vertical_alignment="center"):
                    st.error(trouble)
                    st.button("Start it again", type="primary", on_click=self._process.stop)
                end_page()
            if (latest := [ticket.reply for ticket in tickets]) != shown:
                watch(shown := latest)
            st.session_state.get("visitor")  # Streamlit takes up a waiting click only when it is called
        return [ticket.reply for ticket in tickets]

    def unload_button(self, *parameters: str) -> None:
        """It also takes the question out of the address, or the models would come straight back."""

        def unload() -> None:
            self._process.submit(st.session_state.get("visitor"), [])
            self._process.stop()
            address.update(**dict.fromkeys(parameters))

        hint = f"Frees their memory now. Otherwise they leave after {IDLE_SECONDS // 60} minutes unused."
        st.button("Unload the models", help=hint, on_click=unload, icon=":material/eject:", type="tertiary")

    def _is_trusted(self) -> bool:
        key = f"trusted-{self.edition}"
        if self._study.settings.model.trust_remote_code and not st.session_state.get(key):
            with st.container(horizontal=True, vertical_alignment="center"):
                st.warning("This study's models may run code of their own, which then has your rights.")
                st.button("Run their code", on_click=st.session_state.update, args=({key: True},))
            return False
        return True

    def _is_downloaded(self, names: Sequence[str]) -> bool:
        missing = {name: model for name in names if (model := missing_download(self._study.results, name))}
        if not missing:
            return True
        models = " and ".join(dict.fromkeys(missing.values()))
        with st.container(horizontal=True, vertical_alignment="center"):
            st.info(escape(f"Asking needs {models}, which must first be downloaded from huggingface.co."))
            if not st.button("Download", type="primary", icon=":material/download:"):
                return False
        with st.spinner("Downloading. It goes on if you leave this page.", show_time=True):
            replies = self.replies(
                [Download(study=self._study.name, checkpoint=name, edition=self.edition) for name in missing]
            )
        if not (refusal := max(reply.refusal for reply in replies)):
            st.rerun()
        st.error(escape(refusal))
        return False
