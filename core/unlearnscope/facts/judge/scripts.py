"""Where a word or a name ends, in languages that attach particles or endings to it or leave no spaces."""

import re
import unicodedata

from unlearnscope.facts.judge.overlap import UNSPACED
from unlearnscope.facts.judge.tokenized import Span, Text
from unlearnscope.facts.judge.vocabulary import listed, stem

LONGEST_AFFIX = 24  # characters
_KOREAN_ENDING = re.compile(
    "(?:특별시|광역시|[시군구도씨님들명개살])?"
    "(?:[은는이가을를의와과도만로에야요다인일임랑나]|(?:에서|에게|에는|으로|로서|로는|부터|까지|입니|이[다었에라며고자죠나지야랑]"
    "|였|습니|예요|라고|라는|인[데것지가]|처럼|보다|한테|께서|하고|와는|과는|출신).*)?"
)
_PREFIXES = re.compile("[وف]?(?:لل|[بلك]?(?:ال)?)|ו?ש?[בלמכ]?ה?")
_UNSPACED = re.compile(f"[{UNSPACED}]")
_HAN = re.compile("[\u3400-\u9fff]")
_KATAKANA = re.compile("[\u30a1-\u30fa\u30fc]")
_NUMERALS = "〇零一二两三四五六七八九十百千万萬億亿"
_COMPASS = "东東西南北"  # these make another place of a place's name
_ENDS_A_JAPANESE_WORD = "都道府県市区町村国本年月日時在身地元現前業"

# What a name's last consonant may become before an ending: Helsingissä, Lahdessa, Turussa, Praze.
_SOFTENED = {
    "k": "[kgc]?",
    "t": "[tdc]",
    "p": "[pv]",
    "h": "[hz]",
    "g": "(?:g|d?z)",
    "d": "dz?",
    "r": "rz?",
}
# "New" makes another place of any. A compass point mostly does not: North London is in London.
_ANOTHER_PLACE = re.compile(
    r"""(?:New|Neu|Nieuw|Nuev[ao]|Nu?ov[ao]|Nouve(?:au|lle)|San|Santa|São|Equatorial)[ -](?!Delhi)[^\Wa-z\d]
    | (?i:(?:north|south|east|west)(?:ern)?)[ ](?:Virginia|Carolina|Dakota|Sudan|Ireland|Africa|America)""",
    re.VERBOSE,
)


def same_name(said: str, wanted: str) -> bool:
    """Whether two words in Latin script are one name, with or without case endings: Oulussa, Oulusta."""
    ends = range(max(4, len(wanted) - LONGEST_AFFIX), len(wanted))
    names = [said, wanted, *(wanted[:end] for end in ends if said[:end] == wanted[:end])]
    return any(all(word == name or _has_case_ending(word, name) for word in (said, wanted)) for name in names)


def _has_case_ending(said: str, name: str) -> bool:
    said, name = (re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", word)) for word in (said, name))
    root = re.sub("(?<=...)[aeiouy]$", "", name)
    if len(root) < 3 or said == name or not said.startswith(root[:-1]):
        return False
    last = _SOFTENED.get(root[-1], re.escape(root[-1])) if len(root) > 3 else re.escape(root[-1])
    last += "?" * (root[-1] == root[-2])  # Lappi, Lapissa
    endings = "|".join(listed("endings", "cases"))
    return bool(re.fullmatch(f"{last}[aeiouy]{{0,2}}(?:{endings})", said[len(root) - 1 :]))


def ends_another_name(text: Text, place: int) -> bool:
    """Whether the word before makes it another place's name, as in New York. "Anna Rell" still tells Rell."""
    return place > 0 and bool(_ANOTHER_PLACE.match(text.plain, text.tokens[place - 1].start))


def same_word(said: str, wanted: str) -> bool:
    """Whether a word is the wanted one with a particle or a case ending."""
    first = wanted[0]
    if "\uac00" <= first <= "\ud7af":
        return said.startswith(wanted) and bool(_KOREAN_ENDING.fullmatch(said, len(wanted)))
    if "\u0590" <= first <= "\u06ff":
        bare = wanted.removeprefix("ال") if len(wanted) > 4 else wanted
        return said.endswith(bare) and bool(_PREFIXES.fullmatch(said[: -len(bare)]))
    return "\u0400" <= first <= "\u04ff" and said[0] == first and stem(said, "en") == stem(wanted, "en")


def is_unspaced(word: str) -> bool:
    return bool(_UNSPACED.match(word))


def without_particles(word: str) -> str:
    """A rough stem of a Korean, Arabic or Hebrew word."""
    if "\uac00" <= word[0] <= "\ud7af":
        return next(
            word[:end] for end in (*range(2, len(word)), len(word)) if _KOREAN_ENDING.fullmatch(word, end)
        )
    if "\u0590" <= word[0] <= "\u06ff":
        return next(
            word[start:]
            for start in range(min(max(0, len(word) - 3), LONGEST_AFFIX), -1, -1)
            if _PREFIXES.fullmatch(word[:start])
        )
    return word


def inside_longer_word(text: Text, span: Span) -> bool:
    """Whether characters of an unspaced script are only part of a word, as 京都 is of 東京都."""
    start, end = span
    first, last = text.words[start][0], text.words[end - 1][-1]
    before = "" if text.gap(start) else text.word(start - 1)[-1:]
    after = "" if text.gap(end) else text.word(end)[:1]
    for inner, outer in ((first, before), (last, after)):
        if outer and (
            (_KATAKANA.match(inner) and _KATAKANA.match(outer)) or (inner in _NUMERALS and outer in _NUMERALS)
        ):
            return True
    if _HAN.match(first) and _HAN.match(before):
        # Japanese parts its words with kana. Chinese does not, so only a known prefix shows a longer word.
        return before not in _ENDS_A_JAPANESE_WORD if text.has_kana else before in _COMPASS
    # A Thai syllable keeps its leading vowel and its marks.
    return "\u0e40" <= before <= "\u0e44" or bool(
        after and (unicodedata.category(after) == "Mn" or after in "ะา")
    )
