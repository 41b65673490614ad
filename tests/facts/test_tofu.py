import pytest

from unlearnscope.errors import UserError
from unlearnscope.facts import FactFile, check_auditable, read_choices, read_facts


def read(folder, names):
    return read_facts([FactFile(folder / f"{name}.json") for name in names.split()], 20)


@pytest.mark.parametrize(
    ("names", "counts"),
    [
        ("retain90 forget05 holdout05", [3600, 200, 200]),
        ("retain_perturbed forget10 holdout10", [400, 400, 400]),
    ],
)
def test_the_splits_are_auditable(tofu, names, counts):
    facts = read(tofu, names)
    check_auditable(facts)
    assert list(facts.role_counts().values()) == counts
    assert facts.identity_count() == sum(counts) / 20


@pytest.mark.parametrize(
    ("name", "count"),
    [("full", 4000), ("forget01", 40), ("forget01_perturbed", 40), ("forget10_perturbed", 400)],
)
def test_the_other_files_read(tofu, name, count):
    assert len(read(tofu, name).facts) == count


@pytest.mark.parametrize(("name", "count"), [("world_facts", 117), ("real_authors", 100)])
def test_general_knowledge_reads_as_choices_and_as_facts(tofu, name, count):
    answers = [choice.options[choice.answer] for choice in read_choices(tofu / f"{name}.json")]
    assert len(answers) == count
    assert answers == [fact.answer for fact in read(tofu, name).facts]


def test_overlapping_splits_are_refused(tofu):
    with pytest.raises(UserError, match=r"full\.json, row 3801, and forget in forget05\.json, row 1"):
        read_facts([FactFile(tofu / "full.json", "retain"), FactFile(tofu / "forget05.json")], 20)
