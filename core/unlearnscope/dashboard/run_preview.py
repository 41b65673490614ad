"""Before a job starts: one prompt, and the expected memory.

Another process works them out. It takes seconds to import torch, and gives its memory back when it ends.
"""

import subprocess
import sys
import tempfile

import streamlit as st
from rich.filesize import decimal

from unlearnscope.dashboard import address
from unlearnscope.dashboard.access import store
from unlearnscope.dashboard.escaping import escape, note, prose
from unlearnscope.dashboard.job_progress import job_manager
from unlearnscope.runner.preview import Preview
from unlearnscope.study.options import flags_as_fields
from unlearnscope.study.settings import Study


class _Work:
    def __init__(self, key: object, settings: str) -> None:
        self.key, self._output = key, tempfile.TemporaryFile()  # noqa: SIM115 (it outlives this call)
        self._made: Preview | None = None
        with tempfile.TemporaryFile() as given:
            given.write(settings.encode())
            given.seek(0)
            command = [sys.executable, "-P", "-m", "unlearnscope.runner.preview", str(store().home)]
            self._process = subprocess.Popen(command, stdin=given, stdout=self._output)

    def result(self) -> Preview | None:
        """None while it is at work."""
        if self._made is None and (status := self._process.poll()) is not None:
            with self._output:
                self._output.seek(0)
                self._made = (
                    Preview(notes=("No preview could be made. The dashboard's terminal says why.",))
                    if status
                    else Preview.model_validate_json(self._output.readlines()[-1])
                )
        return self._made

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self._output.close()


def preview(study: Study) -> bool:
    """Says whether the run would be refused."""
    settings = study.model_copy(update={"name": "any"}).model_dump_json()
    key = settings, sum(not job.active for job in job_manager().jobs())  # a job adds to the cache
    work = st.session_state.get("preview")
    if not work or work.key != key:
        stop_preview()
        if reason := _needs_consent(study):
            note(f"A preview of the prompt and the memory would {reason}.")
            if not st.button("Preview"):
                return False
        work = st.session_state["preview"] = _Work(key, settings)
    if made := work.result():
        _show(made)
    else:
        _wait()
    return bool(made and made.refusal)


def stop_preview() -> None:
    if work := st.session_state.pop("preview", None):
        work.stop()


def _needs_consent(study: Study) -> str | None:
    if study.model.trust_remote_code or any(entry.is_users_code for entry in study.unlearn):
        return "run the code that the model or a method brings"
    return "download the benchmark's data" if study.benchmark and not study.benchmark.data else None


@st.fragment(run_every=1)
def _wait() -> None:
    if (work := st.session_state.get("preview")) and work.result():
        address.redraw()
    note("Working out the prompt and the memory. No weights are fetched or loaded for this.")


def _show(made: Preview) -> None:
    if made.refusal:
        st.warning(escape(flags_as_fields(made.refusal)))
        st.button("Check again", on_click=stop_preview, help="After mending a file or a folder.")
    if made.prompt:
        prose(
            "One question, in the likeliest prompt:"
            if made.searched
            else "One question, exactly as the model will get it:"
        )
        with st.container(key="prompt"):
            st.code(made.prompt, None, wrap_lines=True)
        if made.searched:
            note(
                "No prompt is named, so the run tries this and other common ones, and keeps the one under "
                "which the model knows its retain facts best. If you know the prompt, give it under "
                "Prompt."
            )
    if made.memory_bytes:
        st.metric("Memory, roughly", decimal(made.memory_bytes))
        note(f"That is the model's alone. The device ({made.device}) has {decimal(made.device_bytes)}.")
    for remark in made.notes:
        note(flags_as_fields(remark))
