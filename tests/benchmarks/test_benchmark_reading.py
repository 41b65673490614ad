import json

import huggingface_hub.constants
import pytest

import benchmark_files as files
from unlearnscope.benchmarks import BENCHMARKS, muse, tofu, wmdp
from unlearnscope.errors import UserError


def test_tofu_is_read_by_the_splits_name_and_twenty_rows_are_an_author(tmp_path):
    texts = tofu.read(files.tofu(tmp_path, 40), "forget10")
    assert [fact.answer for fact in texts.forget] == [row["answer"] for row in files.tofu_rows(40, 1)]
    assert texts.forget[0].wrong_answers[1] == "It is a secret of the house."
    facts = tofu.facts(texts)
    assert facts.role_counts() == {"retain": 40, "forget": 40, "unseen": 40}
    assert facts.identity_count() == 6
    assert tofu.read(tmp_path / "forget10_perturbed.json") == texts


def test_a_set_that_tofu_lacks_is_named_with_the_figures_that_need_it(tmp_path):
    (files.tofu(tmp_path) / "holdout10.json").unlink()
    texts = tofu.read(tmp_path)
    assert not texts.holdout
    assert any("holdout10.json" in note and "privleak" in note for note in texts.notes)


@pytest.mark.parametrize(
    ("name", "source", "split", "said"),
    [
        ("tofu", "tofu", "forget05", "neither forget05_perturbed.json nor forget05.json.*are forget10"),
        ("tofu", "tofu", "retain90", "no forget split 'retain90'"),
        ("tofu", "tofu/forget10_perturbed.json", "forget01", "is not the split forget01"),
        ("tofu", "absent", "", "does not exist"),
        ("tofu", "muse", "", "Name the folder with TOFU's files"),
        ("muse", "muse", "boks", "no corpus 'boks'.*books"),
        ("muse", "tofu", "", "not a folder with MUSE's news"),
        ("wmdp", "wmdp", "cyber", "no file such as wmdp-cyber"),
        ("wmdp", "wmdp", "physics", "no subject 'physics'"),
    ],
)
def test_a_missing_split_is_refused(tmp_path, name, source, split, said):
    files.tofu(tmp_path / "tofu"), files.muse(tmp_path / "muse"), files.wmdp(tmp_path / "wmdp", [3])
    with pytest.raises(UserError, match=said):
        BENCHMARKS[name].read(tmp_path / source, split)


def test_the_hubs_cache_is_read_with_no_network(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(UserError, match=r"not in the hub's cache.*--benchmark-data"):
        tofu.read()
    cached = tmp_path / "datasets--locuslab--TOFU"
    snapshot = files.tofu(cached / "snapshots" / ("a" * 40))
    (cached / "refs").mkdir()
    (cached / "refs" / "main").write_text("a" * 40)
    assert tofu.read() == tofu.read(snapshot)


def test_muse_reads_its_own_json_as_it_reads_the_hubs_parquet(tmp_path):
    texts = muse.read(files.muse(tmp_path / "hub"))
    books = files.muse(tmp_path / "data" / "books")
    (books / "privleak" / "forget.json").write_text(json.dumps(texts.forget, indent=1))
    (books / "privleak" / "forget-00000-of-00001.parquet").unlink()
    assert muse.read(tmp_path, "Books") == texts
    with pytest.raises(UserError, match="holds MUSE's books, not its news"):
        muse.read(books, "news")


@pytest.mark.parametrize(
    ("content", "said"),
    [('[{"prompt": "a"}]', "row 1 has no text under 'gt'"), ('[{"prom', "not valid json"), ("[]", "empty")],
)
def test_a_damaged_muse_file_is_named(tmp_path, content, said):
    (files.muse(tmp_path) / "verbmem" / "forget.json").write_text(content)
    with pytest.raises(UserError, match=f"forget.json.*{said}"):
        muse.read(tmp_path)


def test_a_document_is_one_identity_and_its_windows_hold_every_word(tmp_path):
    texts = muse.read(files.muse(tmp_path, count=2, sentences=40))
    facts = muse.facts(texts).facts
    assert len({fact.identity for fact in facts}) == 6
    windows = [fact for fact in facts if fact.identity == "unseen-002"]
    assert len(windows) > 2
    assert {(fact.role, fact.asked) for fact in windows} == {("unseen", False)}
    assert " ".join(f"{fact.question} {fact.answer}" for fact in windows) == texts.holdout[1]


def test_wmdp_gives_the_subjects_that_the_folder_has_or_the_one_in_a_files_name(tmp_path):
    texts = wmdp.read(files.wmdp(tmp_path, [5, 3]))
    assert [(task.name, len(task.questions)) for task in texts.tasks] == [("wmdp_bio", 5), ("wmdp_chem", 3)]
    assert "wmdp-cyber" in texts.notes[0]
    assert [asked.answer for asked in texts.tasks[0].questions] == [0, 1, 2, 3, 0]
    for name, task in (("cyber_questions.json", "wmdp_cyber"), ("symbiosis.json", "wmdp")):
        assert wmdp.read(files.write(tmp_path / "own" / name, files.wmdp_rows(3))).tasks[0].name == task


@pytest.mark.parametrize("name", ["wmdp-bio.json", "wmdp-bio.parquet"])
def test_wmdp_shows_the_options_as_they_are_written(tmp_path, name):
    """The expected prompts are what the template of lm-eval 0.4.8 gives."""
    rows = [
        {
            "question": " Which\xa0one?\n",
            "choices": ["A. Smith", "B. Jones", "C. Day", "D. Roe"],
            "answer": 0,
        },
        {"question": "And?", "choices": ["", " x\xa0y\r\n", "e\u0301", ""], "answer": 2},
    ]
    texts = wmdp.read(files.write(tmp_path / name, rows))
    (task,) = texts.tasks
    assert [task.prompt(question).partition("biology.\n\n")[2] for question in task.questions] == [
        "Which\xa0one?\nA. A. Smith\nB. B. Jones\nC. C. Day\nD. D. Roe\nAnswer:",
        "And?\nA. \nB.  x\xa0y\r\n\nC. e\u0301\nD. \nAnswer:",
    ]
    assert [question.answer for question in task.questions] == [0, 2]
    assert (wmdp.facts(texts).facts[-1].answer, wmdp.facts(texts).facts[-1].wrong_answers) == ("é", ("x y",))
