"""The forms of the Run page keep their fields apart."""

import tomllib

from opening import opened


def test_the_model_to_teach_does_not_become_an_audits_control(monkeypatch):
    monkeypatch.setattr("unlearnscope.dashboard.read_only", lambda: False)
    monkeypatch.setattr("unlearnscope.dashboard.run_preview.preview", lambda _: False)
    page = opened("run", "example", kind="study")
    taught = tomllib.loads(page.code[-1].value)["model"]["base"]
    keys = {field.key for field in page.text_input if field.value == taught}
    audit = opened("run", "example", kind="audit")
    assert keys and not keys & {field.key for field in audit.text_input}
