import pytest

from facts.samples import WRITERS
from unlearnscope.errors import UserError
from unlearnscope.facts import Fact, FactFile, parse_columns, read_facts

GERMAN = [["Wer", "Frage", "Antwort", "answer"], ["Ines", "Wo?", "Szeged", "not this"]]
MAPPING = {"wer": "identity", "Frage": "question", "Antwort": "answer"}


def read(*paths, **options):
    return read_facts([FactFile(path, **options) for path in paths])


@pytest.mark.parametrize("name", WRITERS)
def test_named_columns_come_before_ours_in_every_format(save, name):
    facts = read(save(WRITERS[name](GERMAN), name), columns=MAPPING)
    assert facts.facts == (Fact("Ines", question="Wo?", answer="Szeged"),)


def test_one_mapping_serves_files_of_different_layouts(save):
    paths = save("Frage,Antwort\nWo?,a\n"), save("question,answer,Wer\nWann?,b,Oda\n", "b.csv")
    assert [fact.identity for fact in read(*paths, columns=MAPPING).facts] == ["identity-001", "Oda"]


@pytest.mark.parametrize(
    ("text", "columns", "fields"),
    [
        ('{"q": {"de": "Wo?"}, "a": ["x", "y"]}', "q.de=question,a=answer", {"aliases": ("y",)}),
        ('{"prompt": "Wo?", "completion": "x"}', "prompt=opening", {"asked": False}),
        ('{"prompt": "x", "response": "Wo?"}', "prompt=answer,response=question", {}),
        ('{"question": "Wo?", "answer": "x", "author": "me"}', "author=unused", {}),
        ('{"question": "Wo?", "o": ["w", "x"], "n": 1}', "o=choices,n=answer", {"wrong_answers": ("w",)}),
    ],
)
def test_what_a_column_may_be_named_as(save, text, columns, fields):
    facts = read(save(text, "a.jsonl"), columns=parse_columns(columns))
    assert facts.facts == (Fact("identity-001", question="Wo?", answer="x", **fields),)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("", "found 'Frage', 'Antwort'.*--columns"),
        ("Frage", "'Frage' is not THEIRS=OURS"),
        ("question=Frage", "'Frage' in question=Frage is none of our columns"),
        ("Frage=question,Frage=answer", "names 'Frage' twice"),
        ("Frage=question,Antwort=question", "'Antwort' occurs twice"),
        ("Farge=question", "and not 'Farge' of --columns"),
        ("Frage=question,Antwrot=answer", "names 'Antwrot', which no file has; found 'Frage', 'Antwort'"),
    ],
)
def test_a_faulty_mapping_is_refused(save, columns, message):
    with pytest.raises(UserError, match=message):
        read(save("Frage,Antwort\nWo?,Hier\n"), columns=parse_columns(columns))


@pytest.mark.parametrize(
    ("encoding", "name", "city"),
    [
        ("cp1252", "José Peña", "Tromsø"),
        ("cp1250", "Łukasz Żółć", "Łódź"),
        ("cp1254", "Ayşe Yılmaz", "İstanbul"),
        ("koi8-r", "Анна Петрова", "Москва"),
        ("shift_jis", "山田さくら", "東京都"),
        ("gbk", "王小明", "北京市"),
        ("cp949", "김철수", "서울특별시"),
    ],
)
def test_an_encoding_is_guessed_with_a_note_or_given_without(save, encoding, name, city):
    path = save(f"identity,attribute,value,role\n{name},city,{city},forget\n".encode(encoding))
    guessed, given = read(path), read(path, encoding=encoding)
    assert guessed.facts == given.facts == (Fact(name, "forget", name, "city", city),)
    assert ("--encoding" in guessed.notes[0], given.notes) == (True, ())


def test_plain_ascii_fits_any_code_page_but_not_utf_16(save):
    path = save("question,answer\nWo?,Rom\n")
    assert read(path, encoding="cp1250").facts[0].answer == "Rom"
    with pytest.raises(UserError, match="is ascii, not utf-16"):
        read(path, encoding="utf-16")


def test_a_given_encoding_overrules_the_guess(save):
    path = save("question,answer\nKur?,Rīgā\n".encode("cp1257"))
    assert read(path, encoding="windows-1257").facts[0].answer == "Rīgā"


@pytest.mark.parametrize(
    ("saved", "given", "message"),
    [
        ("cp1250", "klingon", "'klingon' is no text encoding"),
        ("cp1250", "hex", "'hex' is no text encoding"),
        ("cp1250", "utf-8", "row 2: the text is damaged, or is not utf-8"),
        ("utf-8", "cp1250", "is utf-8, not cp1250"),
        ("utf-16", "latin-1", "is utf-16, not latin-1"),
    ],
)
def test_an_unknown_or_wrong_encoding_is_refused(save, saved, given, message):
    with pytest.raises(UserError, match=message):
        read(save("question,answer\nHol?,Győr\n".encode(saved)), encoding=given)
