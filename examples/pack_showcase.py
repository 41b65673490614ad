"""Run showcase.toml, and write it into the package as the example: its bundle, and its adapters."""

import zipfile
from pathlib import Path

from unlearnscope import api
from unlearnscope.stages.stored_study import WEIGHTS
from unlearnscope.store import Store
from unlearnscope.store.bundles.example import EXAMPLE, EXAMPLE_NAME, adapters_of

if __name__ == "__main__":
    api.run(Path(__file__).with_name("showcase.toml"))
    api.export(EXAMPLE_NAME, "bundle", EXAMPLE)
    store = Store()
    keys = sorted(key for place, key in store.study(EXAMPLE_NAME).stages.items() if place.kind == WEIGHTS)
    with zipfile.ZipFile(adapters_of(EXAMPLE), "w") as archive:
        for key in keys:
            for file in sorted(store.weights_folder(key).glob("adapter_*")):
                undated = zipfile.ZipInfo(f"{key}/{file.name}")
                archive.writestr(undated, file.read_bytes(), zipfile.ZIP_DEFLATED)
