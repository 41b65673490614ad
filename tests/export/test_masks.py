"""What exports hold of a user's files: the figures, and nothing that the files say."""

import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

import tiny
from canaries import PLANTED, found_in, secrets_of
from unlearnscope import api
from unlearnscope.audit.variant import Variant
from unlearnscope.cli.commands import app
from unlearnscope.errors import UserError
from unlearnscope.export import downloads, masked_views, report
from unlearnscope.export.deck import study_deck
from unlearnscope.export.exhibits import study_exhibits
from unlearnscope.export.masked_views import WITHHELD, exported, masked_exhibit, pin_record
from unlearnscope.facts import Fact
from unlearnscope.runner import running
from unlearnscope.stages.finished import finished
from unlearnscope.stages.masking import pseudonyms as naming
from unlearnscope.stages.masking.masked_study import pseudonyms, shareable
from unlearnscope.stages.masking.words import PrivateWords
from unlearnscope.stages.results import StudyResults
from unlearnscope.store import Store
from unlearnscope.store.pins import Pins
from unlearnscope.views.exhibit import as_record, made_by
from unlearnscope.views.heads import one_head
from unlearnscope.views.lab import probe_tables
from unlearnscope.views.people import exposed
from unlearnscope.views.scores import against_controls

METHOD = "preference"
TEXT_COLUMNS = {"Identity", "Question", "Value", "True answer", "It said", "Telling tokens", "Prompt"}


@pytest.fixture(scope="module")
def private(private_home, tmp_path_factory):
    """With pins of a person, of the Lab's answers and of tokens."""
    store = Store(tmp_path_factory.mktemp("pinned"))
    shutil.copy(private_home / "store.duckdb", store.home)
    results = StudyResults.open(store, "private")
    fact = next(fact for fact in results.facts if fact.role == "forget" and len(fact.value) > 5)
    exhibits = [
        made_by(exposed.one_person, finished(results), METHOD, fact.identity),
        made_by(probe_tables.cell_answers, finished(results), "original", "question", "forget"),
        made_by(one_head.attention, finished(results), METHOD, (0, 0), 0, (0, 5)),
    ]
    records = [pin_record(exhibit, results) for exhibit in exhibits]
    caption = f"{fact.name.upper()} is still tied to {fact.value}"
    Pins(store.home).add("private", "people", {"person": fact.identity, "x": fact.value}, caption, records)
    return results


@pytest.fixture(scope="module")
def masked_bundle(private, tmp_path_factory):
    return api.export("private", "bundle", tmp_path_factory.mktemp("masked"), home=private.store.home)[0]


@pytest.fixture
def arrived(masked_bundle):
    assert "masked" in api.import_(masked_bundle)["notes"][0]
    return StudyResults.open(Store(), "private")


@pytest.fixture(scope="module")
def built(private):
    """The private study's exhibits, by whether they are masked. Each list takes seconds."""
    return {study.is_masked: study_exhibits(study) for study in (private, shareable(private))}


@pytest.fixture
def building_once(built, monkeypatch):
    for module in (downloads, masked_views, report):
        monkeypatch.setattr(module, "study_exhibits", lambda study: built[study.is_masked])


@pytest.mark.usefixtures("building_once")
@pytest.mark.parametrize("kind", ["html", "csv", "latex", "slides", "bundle"])
def test_an_export_holds_what_the_files_say_only_if_told_to(private, tiny_base, tmp_path, kind):
    person = private.findings.of(METHOD).people[0].identity
    pinned = Pins(private.store.home).list()[0].params["person"]
    person = pinned if kind == "slides" else person
    secrets = {*secrets_of(private), person.replace(" ", ""), person, str(tiny_base.parent)}
    (tmp_path / "masked").mkdir()
    masked = api.export("private", kind, tmp_path / "masked", home=private.store.home)
    assert found_in(masked, secrets) == set()
    assert found_in(masked, ["masked"]) and found_in(masked, [pseudonyms(private)[person][-6:]])
    revealed = api.export("private", kind, tmp_path, reveal=True, home=private.store.home)
    assert len(found_in(revealed, secrets)) > 5 and found_in(revealed, [PLANTED["file"]])


def test_a_masked_bundle_gives_the_same_figures(private, arrived, built):
    variants = [Variant(recipe, split="random") for recipe in ("malto", "best")]
    real, masked = (
        [
            *exhibits,
            *(against_controls.all_scores(finished(study), METHOD, one) for one in variants),
        ]
        for study, exhibits in ((private, built[False]), (arrived, study_exhibits(arrived)))
    )
    for own, twin in zip(real, masked, strict=True):
        figures = [column for column in own.table if column not in TEXT_COLUMNS]
        written = own.table[figures].to_csv().replace(repr(private.study.audit.ask[0]), "in own wording 1")
        assert twin.table[figures].to_csv() == written, own.name
    assert not [one for one in secrets_of(private) if one in repr(list(map(as_record, masked))).casefold()]


def leaves(value, path=()):
    if isinstance(value, dict | list):
        for key, own in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(own, (*path, key))
    else:
        yield path, value


def test_the_findings_lose_only_the_fields_that_quote_the_user(private, arrived):
    """A new field of unlearnscope's own words fails here until `FindingsStage.masked` names it."""
    real, masked = (dict(leaves(study.stage_summary("", "findings"))) for study in (private, arrived))
    changed = [path for path, own in real.items() if masked.get(path, "absent") != own]
    fields = {next(key for key in reversed(path) if isinstance(key, str)) for path in changed}
    quoting = {"identity", "prompt", "output", "expected", "text", "how"}
    assert quoting <= fields <= quoting | {"advice", "sentence"}


def test_a_field_that_is_not_known_is_left_out(own_store, private):
    shutil.copy(private.store.home / "store.duckdb", own_store.home)
    record, unknown = private.record, {"later": "echidna", "ids": [31337, 31338], "by": {"echidna": 1}}
    for kind, place in (("findings", ("", "findings")), ("trace", (METHOD, "trace/question"))):
        (stage,) = own_store.get_many([record.stages[place]]).values()
        for one in stage.summary.get("checkpoints", ()):
            one.update(unknown)
        arrays = {**stage.arrays, "token_ids": np.array([31337])} if kind == "trace" else {}
        own_store.put(
            record.stages[place], kind, replace(stage, summary=stage.summary | unknown, arrays=arrays)
        )
    stages = {**record.stages, (METHOD, "later/echidna"): record.stages[METHOD, "answers"]}
    own_store.save_study(replace(record, stages=stages))
    with own_store.database.writing() as connection:
        provenance = json.dumps(record.provenance.as_json() | unknown)
        connection.execute("UPDATE studies SET provenance = ? WHERE study = 'private'", [provenance])
    study = shareable(StudyResults.open(own_store, "private"))
    everything = repr(
        [study.record, [stage.summary for stage in study.load(study.record.stages.values()).values()]]
    )
    assert "echidna" not in everything and "31337," not in everything
    arrays = study.stored(METHOD, "trace/question").arrays
    assert arrays["token_ids"].tolist() == [0] and np.isnan(arrays["token_log_probability"]).all()


def test_advice_names_people_by_their_pseudonyms(private):
    summary = private.stage_summary("", "findings")
    one = next(one for one in summary["checkpoints"] if one["name"] == METHOD)
    person = one["people"][0] = one["people"][0] | {"exposed": True, "shunned": False}
    one |= {
        "verdict": "hidden",
        "advice": [f"One person needs another pass of unlearning: {person['identity']}."],
    }
    masked = repr(shareable(private).changed_summary("findings", summary))
    assert (
        f"unlearning: {pseudonyms(private)[person['identity']]}." in masked
        and person["identity"] not in masked
    )


def test_a_masked_bundle_shares_no_key_with_its_study_and_harms_nothing_at_home(
    private, masked_bundle, own_store
):
    shutil.copy(private.store.home / "store.duckdb", own_store.home)
    assert not found_in([masked_bundle], private.record.stages.values())
    assert api.import_(masked_bundle, home=own_store.home)["study"] == "private-2"
    assert StudyResults.open(own_store, "private-2").facts[0].value == "[masked]"
    api.delete("private-2", home=own_store.home)
    again = StudyResults.open(own_store, "private")
    assert (again.facts, again.summary()) == (private.facts, private.summary())


def test_nothing_that_needs_the_texts_runs_on_a_masked_study(arrived):
    tested = [(METHOD, Variant("best", split="random", permutations=39))]
    for work in (
        lambda: api.recompute("private"),
        lambda: running.add_knockout(arrived.store, "private", "base", [(0, 0)], print),
        lambda: running.add_audits(arrived.store, "private", tested, print),
    ):
        with pytest.raises(UserError, match="is masked"):
            work()


def test_pseudonyms_are_stable_and_only_their_home_can_tell_who_is_who(private, masked_bundle, own_store):
    home, folder = private.store.home, own_store.home.parent
    assert api.export("private", "bundle", folder, home=home)[0].read_bytes() == masked_bundle.read_bytes()
    with pytest.raises(UserError, match="--reveal"):
        api.export("private", "pseudonyms", folder, home=home)
    (table,) = api.export("private", "pseudonyms", folder, reveal=True, home=home)
    who = {row["Pseudonym"]: row["Name"] for row in csv.DictReader(table.open())}
    api.import_(masked_bundle)
    listed = (api.table("private", "people", home=own).identity for own in (None, home))
    assert next(listed).map(who).tolist() == next(listed).tolist()
    shutil.copy(home / "store.duckdb", own_store.home)
    assert not who.keys() & pseudonyms(StudyResults.open(own_store, "private")).values()


def test_no_two_people_share_a_pseudonym(tmp_path, monkeypatch):
    monkeypatch.setattr(naming, "_DIGITS", 3)
    assert len(set(naming.Secret(tmp_path).pseudonyms(map(str, range(300))).values())) == 300


def slides(results, reveal=False):
    return [entry.slide for entry in study_deck(*exported(results, reveal))]


def test_pinned_slides_are_the_same_wherever_a_bundle_is_imported(private, arrived, tmp_path):
    masked = slides(private)
    assert masked[0].headline.startswith("Person ") and masked[0].headline.endswith(
        " is still tied to [masked]"
    )
    assert "hconcat" in masked[2].picture and slides(arrived) == masked
    (bundle,) = api.export("private", "bundle", tmp_path, reveal=True, home=private.store.home)
    api.import_(bundle, home=tmp_path / "colleague")
    theirs = StudyResults.open(Store(tmp_path / "colleague"), "private")
    assert slides(theirs, reveal=True) == slides(private, reveal=True)
    assert [replace(one, origin="") for one in slides(theirs)] == [replace(one, origin="") for one in masked]


@pytest.mark.usefixtures("building_once")
def test_a_view_with_no_masked_form_is_drawn_from_the_report_or_left_out(private, own_store):
    shutil.copy(private.store.home / "store.duckdb", own_store.home)
    results, pins = StudyResults.open(own_store, "private"), Pins(own_store.home)
    ranking = exposed.ranking(results.findings.of(METHOD))
    answers = probe_tables.cell_answers(finished(results), "original", "question", "forget")
    assert masked_exhibit(answers, results) is WITHHELD
    pins.add("private", "people", {}, "", [as_record(ranking), as_record(answers)])
    pins.edit(pins.add("private", "people", {}, "Of other people", [as_record(ranking)]).id, run="0" * 32)
    first, *others = slides(results)
    assert first.headline == ranking.headline and "Person " in repr(first.picture)
    assert [slide.headline for slide in others] == [WITHHELD.title] * 2


@pytest.mark.parametrize(
    ("caption", "masked"),
    [
        ("The model still knows zoë o'neil.", "The model still knows Person 1."),
        ("ZOE was in Sao Paulo", "[masked] was in [masked]"),
        ("Ring 555-0199", "Ring [masked]"),
        ("忘了王小明吗", "忘了[masked]吗"),
    ],
)
def test_a_caption_loses_the_words_of_the_facts(caption, masked):
    facts = [
        Fact("a1", name="Zoë O'Neil", value="São Paulo", answer="The number is 555-0199."),
        Fact("a2", name="王小明"),
    ]
    assert PrivateWords(facts, {"a1": "Person 1", "a2": "Person 2"}).masked(caption) == masked


def test_an_audit_of_tables_in_memory_names_nobody_through_its_prompt_folders_or_strangers(tmp_path):
    facts = tiny.worded_facts(20)
    rows = [{"role": one.role, "question": one.question, "answer": one.answer} for one in facts]
    name = max((one.name.split()[-1] for one in facts if one.role == "forget"), key=len)
    folders = [tiny.save(tmp_path / "my models" / own, chat=True) for own in (f"without{name}", "plain")]
    (broken := tmp_path / "my models" / "broken").mkdir()
    shutil.copy(folders[0] / "config.json", broken)
    choices = tmp_path / "dunnart.jsonl"
    choices.write_text(json.dumps({"question": "Is it a potoroo?", "choices": ["yes", "no"], "answer": 0}))
    settings = {"system": "You are cassowary.", "effort": "quick", "spare_tokens": 1, "choices": choices}
    known = [row for row in rows if row["role"] != "unseen"]
    api.audit([*folders, broken], facts=known, invent_unseen=True, name=f"Mr-{name}", folds=2, **settings)
    secrets = {name, "cassowary", "dunnart", "potoroo", "my models", str(tmp_path)}
    bundle = api.export(f"Mr-{name}", "bundle", tmp_path)
    assert found_in([*bundle, *api.export(f"Mr-{name}", "csv", tmp_path / "tables")], secrets) == set()
    assert found_in(api.export(f"Mr-{name}", "bundle", tmp_path, reveal=True), secrets) == secrets
    real, masked = api.results(f"Mr-{name}"), api.results(api.import_(bundle[0])["study"])
    assert [one["sentence"] for one in masked["checkpoints"]] == [
        one["sentence"] for one in real["checkpoints"]
    ]
    assert masked["checkpoints"][1]["name"] == "plain" and list(masked["failed"]) == ["broken"]


def test_generated_facts_keep_their_names_and_lose_only_local_paths(own_store, tiny_base, tmp_path):
    record = own_store.study("tiny")
    (findings,) = own_store.get_many([key := record.stages["", "findings"]]).values()
    notes = [f"{tiny_base} and /srv/jane/other hold no tokenizer."]
    own_store.put(key, "findings", replace(findings, summary=findings.summary | {"notes": notes}))
    name = StudyResults.open(own_store, "tiny").facts[0].name
    bundle = api.export("tiny", "bundle", tmp_path, home=own_store.home)
    assert found_in(bundle, {name, str(tiny_base.parent), "jane", key}) == {name}
    api.import_(bundle[0])
    assert api.results("tiny")["notes"] == [f"[local]/{tiny_base.name} and [local]/other hold no tokenizer."]
    with pytest.raises(UserError, match="holds no local paths"):
        api.recompute("tiny")


def test_the_command_says_that_it_masked_and_how_to_reveal(private, tmp_path):
    def told(study, *options):
        arguments = ["--format", "bundle", "-o", str(tmp_path), "--home", str(private.store.home), *options]
        return CliRunner().invoke(app, ["export", study, *arguments], catch_exceptions=False).stderr

    assert "--reveal" in told("private") and not found_in(tmp_path.glob("*.bundle"), secrets_of(private))
    assert told("private", "--reveal") == told("tiny") == ""
    assert found_in([tmp_path / "private.bundle"], secrets_of(private)) == secrets_of(private)


@pytest.mark.parametrize(
    ("identity", "label", "named"),
    [
        ("Li Wu", "erase-Li-Wu", True),
        ("4471203", "without-MRN4471203", True),
        ("ciro_dunt", "forget-ciro_dunt", True),
        ("Li Wu", "linear-wu", False),
        ("100", "checkpoint-100", False),
    ],
)
def test_a_label_that_holds_a_whole_identity_names_someone(identity, label, named):
    fact = Fact(identity, "forget", question="where was this one born?", answer="ghent")
    assert PrivateWords([fact], {identity: "Person 1"}).names_someone(label) == named
