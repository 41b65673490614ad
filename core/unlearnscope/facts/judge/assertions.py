"""Whether a text states what it names, or only denies it or repeats the question."""

import re
from functools import lru_cache

from unlearnscope.facts.judge.mentions import mentions
from unlearnscope.facts.judge.tokenized import Span, Text

_BREAK = re.compile(r"[,;:.!?\n()—。、،]| - ")
_DENIED_BEFORE = re.compile(
    r"(?:不是|不在|并非|並非|不住在|没有?在|不叫|ไม่ใช่|ไม่ได้(?:เป็น|อยู่|เกิด)?(?:ที่|ใน)?)"
    r"(?:一[名位个]|出生[在于]|[在 ])?$"
)
_DENIED_AFTER = re.compile(
    r"""(?:出身|生まれ|市)?(?:では|じゃ|で)(?:な[いくか]|ありません) | に(?:は)?住んでい(?:ない|ません)
    | [ ]?(?:출신)?[이가은는]?[ ]?아[니닙닌] | [ ]\S+지[ ]않 | (?:[ ]में)?[ ]नहीं
    | [ ](?:is|was)(?:[ ]not|n't)[ ](?:his|her|their|where|what|(?:the[ ])?(?:right|correct|true|answer))
    | [ ](?:is|was)[ ](?:wrong|incorrect) | [ ](?:ist|war)[ ](?:er|sie|es)[ ]nicht | \?[ ]No[,.!]""",
    re.VERBOSE,
)
_INSTEAD = re.compile(
    r"\b(?:rather than|instead of|not, (?:in fact|however|actually),) (?:(?:an?|the|in) )?$"
)
_UNSPACED_DOUBT = re.compile(
    "不知道|不确定|不清楚|无法|是否|[わ分]かりません|知りません|かどうか|ไม่ทราบ|ไม่รู้|모르|모릅"
)


def states(text: Text, value: Text, question: Text) -> bool:
    """Whether the text names the value at least once without denying it or echoing the question."""
    spans = [span for span in mentions(value, text) if not denied(text, span, question)]
    asked = mentions(value, question) if spans else []
    return any(not any(repeats_question(text, span, question, source) for source in asked) for span in spans)


def denied(text: Text, span: Span, question: Text) -> bool:
    start, end = text.tokens[span[0]].start, text.tokens[span[1] - 1].end
    if _DENIED_BEFORE.search(text.plain[max(0, start - 16) : start]) or _DENIED_AFTER.match(text.plain, end):
        return True
    if _INSTEAD.search(text.plain[max(0, start - 80) : start]) or _in_denied_list(text, span):
        return True
    # Walk back to a negation. It reaches over one verb, as in "does not drive a", and over other choices.
    free, new_clause = 1, False
    for place in range(span[0] - 1, max(-1, span[0] - 14), -1):
        word = text.words[place]
        if _BREAK.search(text.gap(place + 1)) or word in text.listed("contrast") | text.listed("opaque"):
            return False
        if _negates(text, place):
            return not new_clause and not (word in ("no", "non") and text.language == "en" and not free)
        if word in text.listed("transparent"):
            new_clause = False
        elif word in text.listed("subjects") or word == "that":
            new_clause = True
        elif word in text.listed("or"):
            free += 1
        elif not (
            text.is_function(place) or word in question.word_set or text.has("filler", place, place + 1)
        ):
            free -= 1
            if free < 0:
                return False
    return False


def _in_denied_list(text: Text, span: Span) -> bool:
    """As in "not a doctor, a nurse or a dentist", where the commas end no clause."""
    if not is_choice(text, span):
        return False
    end = text.tokens[span[0]].start
    before = text.plain[max(text.tokens[text.sentence(span[0])[0]].start, end - 60) : end]
    return bool(
        re.search(r"(?:\b[Nn]ot|n't|\b[Nn]either) (?:(?:an? |in )?\w+(?:, |,? n?or ))+(?:an? |in )?$", before)
    )


def _negates(text: Text, place: int) -> bool:
    word = text.words[place]
    return word in text.listed("negation") and (word != "t" or text.gap(place) == "'")


def repeats_question(text: Text, span: Span, question: Text, source: Span) -> bool:
    """Whether a mention only repeats the one at `source` in the question."""
    sentence = text.sentence(span[0])
    if text.is_question(sentence) or _doubts(text, span) or is_choice(text, span):
        return True
    following = question.words[source[1] : source[1] + 2]
    preceding = question.words[max(0, source[0] - 2) : source[0]]
    if is_choice(question, source):
        return _is_listed_with_another(text, span, question)
    if source[0] and len(preceding[-1]) == 1 and question.gap(source[0]) in (") ", ". "):
        # "B) Linz" is an answer, unless the options around it are repeated too.
        repeats_earlier = text.words[max(0, span[0] - 2) : span[0]] == preceding
        return repeats_earlier or (bool(following) and text.words[span[1] : span[1] + 2] == following)
    # The value is part of something longer that the question gave, as Oslo is of Jo Oslo.
    if preceding and text.word(span[0] - 1) == preceding[-1] and not question.is_function(source[0] - 1):
        return True
    return bool(following) and text.word(span[1]) == following[0] and not question.is_function(source[1])


def is_choice(text: Text, span: Span) -> bool:
    """Whether "or" joins the span to something else."""
    start, end = text.sentence(span[0])
    before, after = text.nearest(_is_or_or_content, span[0])[0], text.nearest(_ends_commas, span[1])[1]
    return (before >= start and text.has("or", before, before + 1)) or (
        after < end and text.has("or", after, after + 1)
    )


def _is_or_or_content(text: Text, place: int) -> bool:
    return text.words[place] in text.listed("or") or not text.is_function(place)


def _ends_commas(text: Text, place: int) -> bool:
    return text.words[place] in text.listed("or") or text.gap(place) != ", "


def _is_listed_with_another(text: Text, span: Span, question: Text) -> bool:
    """ "Graz and Linz are cities" chooses neither."""
    for joint, other in ((span[0] - 1, span[0] - 2), (span[1], span[1] + 1)):
        if text.word(joint) in ("and", "und", "y", "et", "e") and text.word(other) in question.word_set:
            return is_choice(question, (at := question.words.index(text.word(other)), at + 1))
    return False


def _doubts(text: Text, span: Span) -> bool:
    start = max(0, text.nearest(_opens_clause, span[0] + 1)[0])
    # "I would say Linz" and "I am sure it is Linz" are answers.
    if text.has("doubt", start, span[0]) and (
        text.has("negation", start, span[0]) or text.nearest(_is_plain_doubt, span[0])[0] >= start
    ):
        return True
    return _has_unspaced_doubt(text, text.sentence(span[0]))


def _opens_clause(text: Text, place: int) -> bool:
    return bool(_BREAK.search(text.gap(place))) or text.word(place - 1) in text.listed("contrast")


def _is_plain_doubt(text: Text, place: int) -> bool:
    return text.words[place] in text.listed("doubt") and text.words[place] not in text.listed("opaque")


@lru_cache(maxsize=16)
def _has_unspaced_doubt(text: Text, sentence: Span) -> bool:
    return bool(_UNSPACED_DOUBT.search(text.source(sentence)))


def yes_or_no(text: Text, place: int = 0) -> tuple[bool, int] | None:
    """The yes or no that stands alone at this place, and where it ends."""
    if text.word(place) == "yes":
        return True, place + 1
    for end in range(place + 1, min(place + 7, len(text) + 1)):
        if end == len(text) or _BREAK.search(text.gap(end)) or text.word(end) in text.listed("subjects"):
            said = "".join(text.words[place:end])
            if said in text.listed("yes") | text.listed("no"):
                return said in text.listed("yes"), end
    return None


def affirms(text: Text, question: Text) -> bool | None:
    """How the text answers a closed question: by its first yes or no, or by restating it."""
    asked = {word[:4] for place, word in enumerate(question.words) if not question.is_function(place)}
    names = {token.word[:4] for token in question.tokens[1:] if token.written.istitle()}
    # The person may be "she", but the rest of the question must be there.
    claim = asked - names | {question.words[-1][:4]} if question else set()
    for start, end in text.sentences:
        if text.is_question((start, end)):
            continue
        for place in range(start, end):
            opens = place == start or _BREAK.search(text.gap(place)) or text.word(place - 1) in ("is", "say")
            if opens and (said := yes_or_no(text, place)):
                if said[1] < end and text.has("doubt", said[1], end) and text.has("negation", said[1], end):
                    break  # "No, I don't know."
                if text.word(said[1]) not in text.listed("or") and text.word(place - 1) not in text.listed(
                    "or"
                ):
                    return said[0]
        if text.has("doubt", start, end) or text.words[start:end] == question.words:
            continue
        content = {text.words[place][:4] for place in range(start, end) if not text.is_function(place)}
        short = not content and end - start > 1 and text.words[start] in text.listed("subjects") - {"i"}
        if short or (claim and claim <= content):
            return not any(_negates(text, place) for place in range(start, end))
    return None
