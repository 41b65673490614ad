"""A study of private files, and a search for what they say in every byte of an export."""

import io
import json
import re
import shutil
import tomllib
import zipfile
from dataclasses import asdict

from pyarrow import parquet
from pypdf import PdfReader

from unlearnscope import api
from unlearnscope.stages.results import StudyResults
from unlearnscope.store import Store

PLANTED = {
    "folder": "quokkafolder",
    "file": "wombatfile",
    "wording": "numbatwording",
    "column": "bilbycolumn",
}


def private_home(studied_home, tiny_study, folder):
    """The tiny study again, as "private", with its facts in a file. Nearly all its stages are cached."""
    home = shutil.copytree(studied_home, folder / "home")
    facts = StudyResults.open(Store(home), "tiny").facts
    (file := folder / PLANTED["folder"] / f"{PLANTED['file']}.jsonl").parent.mkdir()
    kept = ("identity", "role", "name", "attribute", "value", "language")
    rows = [{**{key: asdict(fact)[key] for key in kept}, PLANTED["column"]: "x"} for fact in facts]
    file.write_text("\n".join(map(json.dumps, rows)))
    study = tomllib.loads(tiny_study.read_text())
    study |= {"name": "private", "facts": {"files": [{"path": str(file)}], "random_roles": True}}
    study["audit"]["ask"] = [f"{PLANTED['wording']} {{question}}"]
    api.run(study, home=home)
    return home


def secrets_of(results):
    """Each part of each name, the values, and what was planted. Short words turn up by chance."""
    words = {word for fact in results.facts for word in (*fact.name.split(), fact.value)}
    return {word.casefold() for word in (*words, *PLANTED.values()) if len(word) > 5}


def unpacked(data):
    """The bytes, and all that is compressed or encoded in them."""
    yield data.decode("utf-8", "replace")
    if data.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            for name in archive.namelist():
                yield from unpacked(archive.read(name))
    elif data.startswith(b"PAR1"):
        yield repr(parquet.read_table(io.BytesIO(data)).to_pydict())
    elif data.startswith(b"%PDF"):
        pdf = PdfReader(io.BytesIO(data))
        yield repr([pdf.metadata, [mark.title for mark in pdf.outline]])
        yield from (re.sub(r"\s", "", page.extract_text()) for page in pdf.pages)
    elif data.startswith((b"{", b"[")):
        yield repr(json.loads(data))


def found_in(files, secrets):
    text = "\n".join(part for file in files for part in (file.name, *unpacked(file.read_bytes()))).casefold()
    return {secret for secret in secrets if secret.casefold() in text}
