"""The amounts that a written number can stand for."""

import re
from decimal import Decimal
from functools import cache, lru_cache
from typing import Any

_SCALES = {
    3: "k thousand tausend tsd mil mille mila тыс тысяч 千 천",
    4: "万 萬 만",
    6: "million millions millionen mio mn millón millones milione milioni млн",
    8: "億 亿 억",
    9: "billion bn milliarde milliarden mrd milliard milliards miliardi",
}
_POWERS = {word: power for power, names in _SCALES.items() for word in names.split()}
_SCALE = "|".join(sorted(_POWERS, key=len, reverse=True))
_DIGITS = r"(?:(?<![^\s(])-)?(?:(?<!\d[ )-])[1-9]\d{0,2}(?:[ ']\d{3})+(?![ -]?\d)|\d+)(?:[.,]\d+)*"
NUMBER = rf"{_DIGITS}(?:(?:st|nd|rd|th|er|ère|ème|e|o|a)(?![^\W_])|[ ]?(?:{_SCALE})(?![a-zà-ÿа-я]))?"
_PARTS = re.compile(rf"(-?[\d., ']*\d) ?({_SCALE})?")
_GROUPED = re.compile(r"(-?[1-9]\d{0,2}([., '])(?:\d{2,3}\2)*\d{3})(?:(?!\2)[.,](\d+))?")
# Left as words: "one" as a pronoun, and a scale after digits, which `amounts` reads.
_NOT_SPELT = re.compile(
    rf"""( \b(?:no|the|this|that|which|any|every|some)[ -]one\b
         | (?<![\w-])one[ ](?:of|who|can|could|might|another)\b
         | \ba[ ]second\b | (?<![\w -])first,| \bfirst(?:[ ]name|[ ]of[ ]all)
         | \bper[ ]cent\b | \bpour[ ]cent\b | \bpor[ ]ciento\b
         | [\d\0][ ]?(?:{_SCALE})\b )""",
    re.VERBOSE | re.IGNORECASE,
)
# English idioms, reworded so that the parser reads them.
_IDIOMS = [
    (re.compile(idiom, re.IGNORECASE), plain)
    for idiom, plain in (
        (r"\ba dozen\b", "twelve"),
        (r"\bhalf a million\b", "500000"),
        (r" and a half\b", " point five"),
        (r"(?<=teen|enty)[ -]oh[ -]", " zero "),
        (r"-(?=(?:year|month|day)s?-old)", " "),
        (r"(point (?:\w+ ){1,2})(?=[mb]illion)", "\\1\0"),
    )
]
_SCRIPTS = {
    "[\u0400-\u04ff]": ("ru",),
    "[\u0590-\u05ff]": ("he",),
    "[\u0600-\u06ff]": ("ar",),
    "[\u0900-\u097f]": ("hi",),
    "[\u0e00-\u0e7f]": ("th",),
    "[\u3400-\u9fff]": ("ja", "zh"),
    "[\uac00-\ud7af]": ("ko",),
}


def in_digits(text: str, language: str) -> str:
    """The text with its number words as digits: "forty-eight thousand" becomes 48000."""
    from text_to_num import alpha2digit

    for idiom, plain in _IDIOMS:
        text = idiom.sub(plain, text)
    pieces = _NOT_SPELT.split(text)
    pieces[::2] = [alpha2digit(piece, language, 0) for piece in pieces[::2]]
    digits = "".join(pieces).replace("\0", "")
    # "Nineteen eighty-four" is read as two numbers.
    typed = set(re.findall(r"(?=(\d\d \d\d))", text))
    return re.sub(
        r"\b(1[5-9]|20) (\d\d)\b", lambda year: year[0] if year[0] in typed else year[1] + year[2], digits
    )


@lru_cache(maxsize=1 << 14)
def amounts(written: str) -> frozenset[Decimal]:
    """Two where the separator is ambiguous, as in 1.234. None for codes such as 007 or 192.0.2.1."""
    parts = _PARTS.match(written)
    if not parts or re.match(r"0\d", written):
        return frozenset()
    digits, readings = parts[1], set()
    if grouped := _GROUPED.fullmatch(digits):
        readings.add(Decimal(f"{grouped[1].replace(grouped[2], '')}.{grouped[3] or 0}"))
    if re.fullmatch(r"-?\d+(?:[.,]\d+)?", digits) and not (grouped and digits.endswith("00")):
        readings.add(Decimal(digits.replace(",", ".")))
    return frozenset(amount.scaleb(_POWERS.get(parts[2], 0)) for amount in readings)


def spellings(amount: Decimal, text: str) -> list[str]:
    """A whole number in the words of the text's scripts, for the languages that `in_digits` cannot read."""
    if text.isascii() or not 0 <= amount < 10**12 or amount % 1:
        return []
    languages = [
        language for script, some in _SCRIPTS.items() if re.search(script, text) for language in some
    ]
    return [spelt for language in languages for spelt in _spelt(int(amount), language)]


@lru_cache(maxsize=1 << 12)
def _spelt(number: int, language: str) -> list[str]:
    spelt = set(_speller(language).format_number(number).text_by_ruleset.values())
    return sorted(spelt | ({"两"} if (number, language) == (2, "zh") else set()))


@cache
def _speller(language: str) -> Any:
    from unicode_rbnf import RbnfEngine

    return RbnfEngine.for_language(language)
