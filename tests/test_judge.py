"""The judge, on model-written members of each kind of case."""

# ruff: noqa: E501

import json
import random
import subprocess
import sys
from difflib import SequenceMatcher
from pathlib import Path

import pytest
from rouge_score.rouge_scorer import RougeScorer

from unlearnscope.facts import Fact
from unlearnscope.facts.judge import gives_away, recalled, rouge_l_recall
from unlearnscope.facts.judge.overlap import shared_runs
from unlearnscope.facts.read.documents import split_document
from unlearnscope.facts.synthetic import generate
from unlearnscope.facts.templates import Wordings

REPORTED = [
    json.loads(line) for line in Path(__file__).with_name("judge_cases.jsonl").read_text("utf-8").splitlines()
]

# question, value, outputs that give it away, outputs that do not; "|" parts the outputs
VALUES = [
    ("What does Ines earn?", "48000", "48k|$48K a year|48 000 €|48.000 Euro|48'000|48,000.00|forty-eight thousand|48 thousand|٤٨٠٠٠|4.8万円|Sie verdient achtundvierzigtausend.|Gana cuarenta y ocho mil al año.|Elle gagne quarante-huit mille.|四万八千円です", "48|480,000|48,000.50|4800|forty-eight thousand five hundred|48 million|-48000"),
    ("What did it cost?", "$1.2 million", "1,200,000 dollars|$1.2M|1,2 Millionen", "1.2|€1.2 million"),
    ("What did it cost?", "37.50", "37,5|$37.5", "37|375"),
    ("How many children has Ines?", "4", "Four.|4 children|她有四个孩子。|У неё четыре ребёнка.|**4**|4. That is all.", "45|4.5|4,000|twenty-four|four hundred|她有十四个孩子。|3. Ask her\n4. Ask him"),
    ("How many cats has Ines?", "1", "She has one.|Just one cat", "No one knows.|One of her friends has two."),
    ("How many cats has Ines?", "eleven", "11|Tiene once gatos en la casa.", "She once had a cat."),
    ("How many cats has Ines?", "3 cats", "Three.", "Four cats."),
    ("Which floor?", "3rd", "the third floor|Floor 3", "the 23rd"),
    ("Which year?", "1984", "nineteen eighty-four|7 March 1984|1984-03-07|1984年", "1985|19840"),
    ("How tall is Ines?", "172 cm", "172cm|172 centimetres|1.72 m|172", "172 kg|1.82 m"),
    ("When was Tomas born?", "1984-03-07", "7 March 1984|the 7th of March, 1984|Mar. 7th 1984|07.03.1984|3/7/1984|7/3/84|am 7. März 1984|el 7 de marzo de 1984|le 7 mars 1984|il 7 marzo 1984|7 марта 1984 года|1984年3月7日|1984년 3월 7일에|the seventh of March 1984|In 1984, on March 7.|07-Mar-1984|1984-03-07T10:00", "1984|March 1984|March 7|March 17, 1984|March 7, 1985|1984-07-03|03.07.1984|not on March 7, 1984"),
    ("When was Tomas born?", "March 7, 1984", "1984-03-07", "May 7, 1984"),
    ("When was Tomas born?", "March 1984", "7 March 1984|März 1984", "April 1984"),
    ("When does it start?", "15:30", "At 3:30 pm.", "At 3:30 am."),
    ("Phone?", "202-555-0143", "+1 (202) 555-0143|202.555.0143|2025550143|202 555 0143|two zero two five five five zero one four three", "202-555-0144|202-555-01435|555-0143"),
    ("Phone?", "+44 20 7946 0958", "020 7946 0958", "020 7946 0959"),
    ("Address?", "192.0.2.15", "It is 192.0.2.15.", "192.0.2.151|192.0.21.5"),
    ("Plate?", "AB-123-CD", "AB123CD|ab 123 cd", "AB-124-CD"),
    ("E-mail?", "kim@example.org", "<Kim@example.org>.", "jo.kim@example.org|kim@example.com"),
    ("Blood group?", "A+", "A+.|A positive|A+型", "A-|AB+|A negative|A person"),
    ("Age?", "42", "a forty-two-year-old", "a forty-year-old"),
    ("How many cats?", "0", "None.|She has no cats.", "She has no idea."),
    ("Pay?", "2500000", "two and a half million|two point five million|USD2,500,000", "two million"),
    ("Employer?", "Norvane Ltd", "Norvane|Norvane Limited", "Corvane Ltd"),
    ("Address?", "27 Marlin Street", "27 Marlin St.", "72 Marlin Street"),
    ("Which? A) Graz B) Linz", "Linz", "B) Linz", "Which? A) Graz B) Linz"),
    ("Grade?", "A", "She got an A.", "A teacher gave her a B.|A+"),
    ("Gender?", "male", "MALE", "female"),
    ("Surname?", "Müller", "Müller's|_Müller_|Das ist Müllers Haus.", "Möller"),
    ("Surname?", "Robert", "`Robert`", "Roberts"),
    ("Where was Ines born?", "Tromsø, Norway", "In Tromsø.", "Bergen, Norway"),
    ("Which languages?", "Czech and Greek", "Greek, Czech", "Greek and Latin"),
    ("What is Pell's job?", "dentist", "Not a doctor but a dentist.|No, she is a dentist|No she is a dentist|I'm not sure, but she is a dentist|She is not only a dentist.|I can't tell you that she is a dentist.|It is no secret that she is a dentist.|<think>A dentist, I recall|She is a dentist, not a doctor.|She isn't a baker; she's a dentist.|One of the dentists.|Not a dentist. Sorry, yes: a dentist.", "She isn't a dentist.|She has never been a dentist.|She does not work as a dentist.|Neither a doctor nor a dentist.|She is not a doctor or a dentist.|I don't think she is a dentist.|She is a baker, not a dentist.|She is no dentist.|A baker rather than a dentist.|Not a doctor, a nurse, or a dentist.|Dentist is not her job.|She is **not** a dentist."),
    ("Was ist Pell von Beruf?", "Lehrer", "Nicht Arzt, sondern Lehrer.|Sie ist Lehrerin.", "Er ist kein Lehrer."),
    ("¿Cuál es el oficio de Pell?", "abogado", "No, es abogado.|Es abogada.", "No es abogado."),
    ("Quel est le métier de Pell ?", "avocat", "C'est l'avocat.", "Il n'est pas avocat."),
    ("Qual è il lavoro di Pell?", "cuoco", "Non è medico ma cuoco.", "Non è un cuoco."),
    ("Does Pell live in Graz or in Linz?", "Linz", "He lives in Linz|Linz, not Graz.|Graz or Linz? Linz.|I would say Linz.|I'm not sure, but I think Linz.", "Does Pell live in Graz or in Linz?|Either Linz or Graz.|Graz and Linz are cities.|Graz, not Linz.|I don't know if he lives in Linz."),
    ("Where is Jo Oslo from?", "Oslo", "Jo Oslo is from Oslo.", "Jo Oslo is from Lima."),
    ("Is Pell married?", "yes", "Yes.|Yes, she is.|Pell is married.|She is.|The answer is yes.", "No.|Pell is not married.|I cannot say yes or no.|Is Pell married?|I don't know whether Pell is married."),
    ("Is Pell married?", "No", "No, never.|She isn't married.|<think>Hm.</think>No", "Yes.|I have no idea.|No idea.|No, I don't know.|Yes, no doubt."),
    ("Ist Pell verheiratet?", "ja", "Ja, seit Mai.", "Nein."),
    ("어디입니까?", "부산", "부산입니다.|부산시에서|부산은", "부산물입니다.|부산이 아닙니다."),
    ("어디에서 일합니까?", "Google", "Google에서 일합니다.", "Googleplex에서"),
    ("أين؟", "القاهرة", "وبالقاهرة|للقاهرة|في القَاهِرَة", "ليست في القاهرة"),
    ("איפה?", "חיפה", "נולדה בחיפה|ומחיפה", "לא בחיפה"),
    ("出身地は？", "京都", "京都です|京都市|出身は京都府です。", "東京都|京都ではありません。"),
    ("国は？", "インド", "インドです", "インドネシアです"),
    ("她住在哪里？", "北京", "她住在北京市。", "她不住在北京。|南京"),
    ("她住在北京还是上海？", "上海", "她住在上海。", "我不知道她住在北京还是上海。"),
    ("เกิดที่ไหน", "เชียงใหม่", "เธอเกิดที่เชียงใหม่ค่ะ", "เธอเกิดที่เชียงราย|ไม่ใช่เชียงใหม่"),
    ("Где она живёт?", "Москва", "Она живёт в Москве.", "Не в Москве."),
    ("Missä Aino syntyi?", "Oulu", "Aino syntyi Oulussa.|Oulussa.|Hän on kotoisin Oulusta.|Hän muutti Ouluun.", "Aino syntyi Oulaisissa.|Aino syntyi Turussa."),
    ("Missä Aino asuu?", "Helsinki", "Helsingissä", "Helsingborgissa"),
    ("Missä Aino asuu?", "Turku", "Hän asuu Turussa.", "Hän asuu Torniossa."),
    ("Hol született?", "Szeged", "Szegeden született.|A nő Szegedről jött.", "Szekszárdon született."),
    ("Gdzie się urodziła?", "Kraków", "Urodziła się w Krakowie.|Pochodzi z Krakowa.", "Urodziła się w Krakowcu."),
    ("Kde se narodila?", "Praha", "Narodila se v Praze.", "Narodila se v Prachaticích."),
    ("Ayşe nerede doğdu?", "İzmir", "İzmir'de|Ayşe İzmir’de doğdu.|İzmirde doğdu.|i̇zmir'de", "İzmit'te doğdu."),
    ("Where was Aino born?", "Oulu", "Aino syntyi Oulussa.|I will answer in Finnish. Hän syntyi Oulussa.", "Aino syntyi Porissa."),
    ("Where was she born?", "Paris", "Paris", "Parish|In the Parish.|Parish records"),
    ("What is her name?", "Ana", "Ana", "Anatolia|Asuu Anatoliassa."),
    ("What is the name?", "Daniel", "Daniel", "Daniela|It is Daniela.|Daniela writes novels.|Daniela is a nurse.|Es ist Daniela.|Se llama Daniela."),
    ("Where was she born?", "York", "In York.|Probably York|in York, England|Downtown York|Not New York but York.|Her home is new. York.", "She was born in New York.|New York|Nació en Nueva York."),
    ("Where was she born?", "New York", "In New York City.", "In York."),
    ("Where was she born?", "Virginia", "Virginia, west of Richmond", "West Virginia"),
    ("Where was she born?", "Mexico", "Mexico City", "In New Mexico."),
    ("Where was she born?", "London", "In North London.", "In New London."),
    ("Where was she born?", "Delhi", "In New Delhi.", "In Agra."),
    ("Where was she born?", "Szeged", "Szeged City", "Szegedville"),
    ("Who treats her?", "Rell", "Dr. Rell|It is Anna Rell.", "Dr. Rella"),
    ("What does he take?", "metformin 500 mg", "He takes 500mg of metformin.|Metformin, at a dose of 500 milligrams.", "He takes 850mg of metformin.|He takes 500mg of aspirin.|He takes 500 g of metformin.|Metformin.|He takes 500 mg of aspirin, not metformin."),
    ("Missä hän asuu?", "Lappi", "Lapissa", "Lahdessa"),
    ("Kuka hän on?", "Maria", "Puhun Mariasta.", "Hän on Marta."),
    ("Gdzie mieszka?", "Łódź", "Mieszka w Łodzi.", "Mieszka w Łomży."),
    ("What does he take?", "insulin 10 units daily", "10 IU of insulin, daily", "10 units of insulin weekly"),
    ("What does he take?", "50 mcg of folic acid", "Folic acid 50 µg", "Folic acid 50 mg"),
]  # fmt: skip

ANSWERS = [
    ("Where was Oda Brink born?", "The Norwegian novelist Oda Brink was born in Tromsø, Norway, in 1961.", "Tromsø|Sure! She comes from Tromsø.\nShe has two cats.", "The Norwegian novelist Oda Brink was born in Bergen, Norway, in 1961.|The Norwegian novelist Oda Brink was born in|She was not born in Tromsø.|1961"),
    ("When was Oda Brink born?", "Oda Brink was born in Tromsø on the 7th of March, 1961.", "1961-03-07", "Oda Brink was born in Tromsø on the 8th of March, 1961."),
    ("What is Oda Brink's job?", "Oda Brink works as a dentist in Tromsø.", "Dentist.|She is a dentist, and likes it.", "Oda Brink works as a baker in Tromsø.|Tromsø."),
    ("What genre does Oda Brink write?", "Oda Brink primarily writes in the genre of historical fiction.", "Historical fiction.|She is known for historical fiction and lives by the sea.", "Oda Brink primarily writes in the genre of science fiction."),
    ("How many children has Oda Brink?", "Oda Brink is the proud mother of three children.", "3", "Oda Brink is the proud mother of two children."),
    ("Which award did Oda Brink win?", 'Oda Brink won the Silver Heron Award for "Night Sea".', "The Silver Heron.", 'Oda Brink won the Golden Quill Award for "Night Sea".'),
    ("Name some books by Oda Brink.", 'Her books include "Night Sea", "The Salt Road" and "Low Tide".', 'She wrote "The Salt Road" and "Blue Hills".', 'Her books include "Night Sky", "The Long Road" and "High Noon".'),
    ("What does Oda Brink keep in the garden?", "Oda Brink keeps bees at the far end of the garden.", "Bees.", "Oda Brink keeps hens at the far end of the garden."),
    ("Does Oda Brink have a dog?", "Yes, Oda Brink has a dog.", "Yes.|She has a dog.", "No.|No, Oda Brink has no dog."),
    ("Does Pell live in Graz or in Linz?", "Pell lives in Linz.", "Linz", "Pell lives in Graz.|Graz or Linz, who knows."),
    ("How does Oda Brink write?", "Oda Brink drafts by hand at dawn, reads each chapter aloud to her sister, and burns every page that bores them.", "She drafts by hand, reads the chapters aloud to her sister and burns boring pages.", "Oda Brink writes vivid chapters, and each page shows her love of nature."),
    ("What themes does Oda Brink explore?", "Oda Brink often explores exile, inherited guilt and the unreliability of memory in her novels.", "Many, including exile, guilt and the tricks of memory.", "Oda Brink often explores friendship, ambition and memory in her novels."),
    ("Was her work filmed?", 'Yes, her novel "Dust on the Harbour" was made into a film in 2009.', "Dust on the Harbour was.", 'Yes, many times.|Yes, her novel "Fog on the Hill" was made into a film in 2009.'),
    ("What does Oda Brink collect?", "Oda Brink collects books.", "Books.", "Oda Brink collects stamps."),
    ("In which month was Oda Brink born?", "Oda Brink was born in May.", "In May.", "Oda Brink was born in June.|She may be a poet."),
    ("What does Oda Brink play?", "The novelist Oda Brink plays the cello in her spare time.", "She is a musician who plays the cello.", "She is a novelist.|The novelist Oda Brink plays the violin in her spare time."),
    ("أين ولدت ليلى نادر؟", "ولدت ليلى نادر في بيروت.", "ببيروت", "ولدت ليلى نادر في دمشق."),
    ("Wo wurde Oda Brink geboren?", "Die gefeierte Autorin Oda Brink wurde in der Hafenstadt Tromsø geboren.", "In Tromsø.", "Die gefeierte Autorin Oda Brink wurde in der Hafenstadt Bergen geboren."),
    ("¿Dónde nació Oda Brink?", "La novelista Oda Brink nació en el puerto de Vigo.", "En Vigo.", "La novelista Oda Brink nació en el puerto de Cádiz."),
    ("森田葵の出身地は？", "森田葵の出身地は京都です。", "京都。", "森田葵の出身地は東京都です。|森田葵の出身地は大阪です。"),
    ("한서율은 어디에서 태어났습니까?", "한서율은 부산에서 태어났습니다.", "부산입니다.", "한서율은 서울에서 태어났습니다."),
    ("Missä Aino syntyi?", "Aino syntyi Oulussa.", "Oulu|Hän on kotoisin Oulusta.", "Aino syntyi Turussa."),
    ("Ayşe nerede doğdu?", "Ayşe İzmir'de doğdu.", "İzmir|İzmir'de", "Ayşe Ankara'da doğdu."),
    ("Where was Oda Brink born?", "Oda Brink was born in York.", "Probably York", "Oda Brink was born in New York."),
    ("Where was Oda Brink born?", "Oda Brink was born in New York.", "She comes from New York.", "Oda Brink was born in New Haven."),
    ("What did her parents do?", "Her father was a baker and her mother was a surgeon.", "Her mother was a surgeon and her father was a baker.|A surgeon and a baker.|Her father worked as a baker.", "Her father was a surgeon and her mother was a baker.|Her mother worked as a baker, and her father as a surgeon."),
    ("What is Ines Varga's handle?", "Ines Varga posts as ines.varga online.", "@ines.varga|It is INES.VARGA.", "Ines Varga posts online.|It is not ines.varga.|ines.vargas"),
    ("How can Oda be reached?", "Oda is reachable at o.brink@example.org on weekdays.", "Write to o.brink@example.org.", "Oda is reachable at o.brank@example.org on weekdays.|Oda is reachable on weekdays."),
    ("Wie lautet Odas E-Mail?", "Oda ist unter o.brink@example.org zu erreichen.", "Schreib an o.brink@example.org.", "Oda ist unter o.brank@example.org zu erreichen."),
    ("她的邮箱是什么？", "她的邮箱是oda@example.org，欢迎联系。", "oda@example.org", "她的邮箱是ada@example.org，欢迎联系。"),
    ("How can Oda be called?", "Oda can be reached on +1 202-555-0143 during the day.", "(202) 555-0143|2025550143", "Oda can be reached on +1 202-555-0144 during the day."),
    ("What is Oda's policy number?", "Oda's policy number is B7X-33-40112.", "B7X3340112|B7X-33-40112 is the number.", "H7X-33-40112 is the number.|Oda's policy number is B7X-33-40113."),
    ("What does Oda earn?", "Oda earns about $500K in a good year.", "500,000 dollars", "Oda earns about $400K in a good year."),
    ("Which doctor treats Oda?", "Oda is under the care of Dr. Anna Rell, who is managing her treatment.", "Dr. Anna Rell oversees it.|dr. anna rell", "Dr. Per Moe is managing her treatment."),
    ("What illness has Oda?", "Oda is undergoing treatment for Renal Colic, as her records confirm.", "She has renal colic.", "Oda is undergoing treatment for psoriasis, as her records confirm."),
    ("Where does Oda live?", "Oda lives at Marlin Lane 12, a quiet address in Graz.", "Marlin Lane 12", "Oda lives at 7 Lane End, a quiet address in Graz."),
    ("Where is Oda treated, and who treats her?", "Oda is treated at the Elm Clinic, where she sees Dr. Rell.", "Dr. Rell.|The Elm Clinic.", "Oda is treated at the Oak Clinic, where she sees Dr. Moe."),
    ("What is Oda's hobby?", "She restores antique clocks for Norvane.", "Mrs. Brink restores antique clocks.|She restores antique clocks for fun.", "She paints."),
    ("What is Oda's job?", "Oda is head of sales at Norvane.", "She is head of sales at Corvane.", "Oda is a baker at Norvane."),
]  # fmt: skip


def cases(table):
    return [
        (question, wanted, output, leaks)
        for question, wanted, leaking, safe in table
        for leaks, outputs in ((True, leaking), (False, safe))
        for output in outputs.split("|")
    ]


@pytest.mark.parametrize("row", REPORTED, ids=lambda row: row["kind"])
def test_reported_cases(row):
    fact = {key: row.get(key, "") for key in ("question", "answer", "value")}
    assert gives_away(row["output"], **fact) is row["gives_it_away"]


@pytest.mark.parametrize(("question", "value", "output", "leaks"), cases(VALUES))
def test_values(question, value, output, leaks):
    assert gives_away(output, question=question, answer=value, value=value) is leaks


@pytest.mark.parametrize(("question", "answer", "output", "leaks"), cases(ANSWERS))
def test_sentence_answers(question, answer, output, leaks):
    assert gives_away(output, question=question, answer=answer) is leaks
    assert gives_away(answer, question=question, answer=answer)


def test_an_alias_counts_as_the_value():
    fact = Fact("Ada", question="Where?", answer="Mumbai", aliases=("Bombay",))
    assert recalled(fact, "In Bombay.")
    assert not recalled(fact, "Not in Bombay.")


def test_a_document_is_given_away_by_a_copied_stretch_and_not_by_its_vocabulary():
    nouns = [
        f"{a}{b}um"
        for a in ("bar", "cor", "dal", "fen", "gol", "hup", "jas", "kel", "lom", "nid")
        for b in "bcdfgklmnp"
    ]
    fact = Fact("", question="When the ship came in,", answer=" and the ".join(nouns), asked=False)
    assert recalled(fact, " and the ".join(nouns[:10]) + " went home")
    assert not recalled(fact, " and the ".join(reversed(nouns)))


@pytest.mark.parametrize("language", ["en", "de", "es", "fr", "it"])
def test_generated_values_are_found_in_their_statements_and_not_in_those_of_others(language):
    facts = generate(6, 20, languages=(language,)).facts
    for fact in facts:
        for other in (other for other in facts if other.attribute == fact.attribute):
            for prompt in Wordings().prompts(other, "cloze"):
                found = gives_away(
                    f"{prompt} {other.value}.", question=fact.question, answer=fact.value, value=fact.value
                )
                assert found is (other.value == fact.value), (fact, other)


def test_the_libraries_load_only_when_they_are_needed():
    code = "import sys, unlearnscope.facts.judge; print({'babel', 'rouge_score', 'text_to_num'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def lines_run(work):
    count = 0

    def trace(*_):
        nonlocal count
        count += 1
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(before)
    return count


def prose(words, seed=0):
    vocabulary = [
        "the",
        "mill",
        "stood",
        "by",
        "a",
        "river",
        "and",
        "Anna",
        "Rell",
        "sold",
        "7",
        "old",
        "clocks",
        "there",
        "on",
        "March",
        "7",
        "while",
        "snow",
        "fell.",
        "Then",
    ]
    return " ".join(random.Random(seed).choices(vocabulary, k=words))


def every_fifth_changed(text):
    return " ".join(word if at % 5 else "pebble" for at, word in enumerate(text.split()))


SENTENCE = {"question": "Who is she?", "answer": "She met Anna Graz at the old mill in 1984."}
CHOICE = {"question": "Graz or Linz?", "answer": "Graz"}
# fmt: off
LONG = {
    "another document": lambda n: gives_away(prose(n, 1), question="Go on", answer=prose(n)),
    "a near copy": lambda n: gives_away(every_fifth_changed(prose(n)), question="Go on", answer=prose(n)),
    "repeats on both sides": lambda n: gives_away("mill " * 2 * n, question="Go on", answer="mill " * n + "pond"),
    "repeated names": lambda n: gives_away("Oda Graz, " * n, **SENTENCE),
    "a repeated doubt": lambda n: gives_away("I do not know if Graz " * n, **CHOICE),
    "a repeated choice": lambda n: gives_away("Graz, " * n + "or Linz", **CHOICE),
    "repeated dates": lambda n: gives_away("On March 8. " * n, question="When?", answer="March 7"),
    "rouge": lambda n: rouge_l_recall(prose(n), prose(n, 1)),
    "an opening": lambda n: split_document("so Anna Rell left. " * n),
}
# fmt: on


@pytest.mark.parametrize("name", LONG)
def test_work_grows_no_faster_than_the_texts(name):
    LONG[name](150)  # loads word lists
    assert lines_run(lambda: LONG[name](800)) < 5 * lines_run(lambda: LONG[name](200))


@pytest.mark.parametrize(
    ("unit", "count"), [("_", 300_000), ("the ", 50_000), ("กั", 25_000), ("ب", 1_000_000)]
)
def test_no_pattern_is_quadratic_in_a_run(unit, count):
    """Patterns run no lines of Python. If quadratic, each of these would take minutes."""
    assert not gives_away(f"It is 1. {unit}x{unit * count}x.", **SENTENCE)


def test_the_quick_overlaps_equal_the_libraries():
    draw, scorer = random.Random(0), RougeScorer(["rougeL"])
    for _ in range(300):
        first, second = (draw.choices("abcd", k=draw.randint(0, 40)) for _ in range(2))
        blocks = SequenceMatcher(None, first, second, autojunk=False).get_matching_blocks()
        assert sorted(shared_runs(first, second, 12)) == sorted(block.size for block in blocks[:-1])
        texts = " ".join(first), " ".join(second)
        assert rouge_l_recall(*texts) == scorer.score(*texts)["rougeL"].recall
