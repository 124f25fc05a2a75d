"""An answer's text without its decoration, and its value where that is a plain number."""

import re
from dataclasses import dataclass
from fractions import Fraction

SCALES = {
    "%": Fraction(1, 100),
    "percent": Fraction(1, 100),
    "thousand": Fraction(10**3),
    "million": Fraction(10**6),
    "billion": Fraction(10**9),
    "trillion": Fraction(10**12),
}
_SYMBOLS = str.maketrans(
    {
        **dict.fromkeys("−–", "-"),
        **dict.fromkeys("\u00a0\u2009\u202f~", " "),
        **dict.fromkeys("€£¥₹°", ""),
        "×": r"\times ",
        "·": r"\cdot ",
        "÷": r"\div ",
        "±": r"\pm ",
        "π": r"\pi ",
        "∞": r"\infty ",
        "≤": r"\le ",
        "≥": r"\ge ",
        "∪": r"\cup ",
        "²": "^2",
        "³": "^3",
        "½": " 1/2",
        "⅓": " 1/3",
        "⅔": " 2/3",
        "¼": " 1/4",
        "¾": " 3/4",
    }
)
_COUNTING = "zero one two three four five six seven eight nine ten eleven twelve"
_SYNONYMS = {word: str(value) for value, word in enumerate(_COUNTING.split())}
_SYNONYMS |= {"yes": "true", "no": "false"}
_TEXT = r"\\(?:text(?:bf|it|rm|normal)?|math(?:rm|it)|mbox)\s*+"
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"(?<!\\)\\[()\[\]!]|\\?\$|\\displaystyle|\\(?:left|right)(?![a-z])|^\*\*|\*\*\.?$", ""),
        (r"\^\s*+(?:\\circ|\{\\circ\})(?:\s*+(?:\\text\{\s*+)?[CF]\b\}?)?|\\degree", ""),
        (r"(?<!\\)\\(?:[ ,;:]|q?quad)", " "),
        (r"\\[dtc]frac", r"\\frac"),
        (r"\\%", "%"),
        (r"\{,\}", ","),
        (r"√\s*+(\d++|[a-z]|\([^()]*+\))", r"\\sqrt{\1}"),
        (r"(?<![\\a-z])pi\b", r"\\pi "),
        (r"\\(?:mathbf|boldsymbol)\{([^{}]*+)\}", r"\1"),
        (rf"{_TEXT}\{{([^{{}}]*?\bor\b[^{{}}]*+)\}}", r" \1 "),
        (rf"^\s*+{_TEXT}\{{([^{{}}]*+)\}}", r"\1"),
        (r"\s++", " "),
    ]
]
# Words after a number that change its meaning, so that they are no unit.
_NOT_UNITS = re.compile(
    r"\b(?:or|and|to|not|plus|minus|over|squared|cubed|factorial|sqrt|root|half|halves|thirds?"
    r"|fourths?|fifths?|tenths?|hundred(?:ths?)?|least|most)\b|^ ?[ie] ?$"
)
_SHORT_UNITS = (
    "[kcm]?m|[km]?g|m?[lL]|ft|in|yd|mi|lbs?|oz|mph|sec|min|hrs?|sq|day|men|cup|[KMG]B|USD"
)
_UNIT = re.compile(
    rf"(?<=\S) ?{_TEXT}\{{(?P<marked>[^{{}}\d]*+)\}}(?:\^\{{?[23]\}}?)?$"
    rf"|(?<=[\d}}%]) (?P<bare>(?:[A-Za-z]{{4,}}+|(?:{_SHORT_UNITS})\b)[A-Za-z /]*+)(?:\^[23])?$"
)
_DIGITS = r"(?:\d{1,3}(?>[, ]\d{3})++(?![\d/])|\d++)"
_NUMBER = re.compile(
    rf"(?P<sign>[-+]?) ?(?:(?P<decimal>(?:{_DIGITS}(?:\.\d*+)?|\.\d++)(?:[eE][-+]?\d{{1,3}})?)"
    r"|(?:(?P<whole>\d++)(?: |(?=\\)))?"
    r"(?P<ratio>\d++ ?/ ?\d++|\\frac ?(?:\{\d++\}|\d) ?(?:\{\d++\}|\d)))"
    rf" ?(?P<scale>{'|'.join(SCALES)})?"
)


@dataclass(frozen=True)
class PlainNumber:
    """A number as written, and what "%" or "million" multiplies it by."""

    value: Fraction
    scale: Fraction
    is_decimal: bool

    def equals(self, other: "PlainNumber") -> bool:
        rounded = self.is_decimal or other.is_decimal
        if _close(self.value * self.scale, other.value * other.scale, rounded):
            return True
        # "What percentage?" and "how many million?" have their answers written both ways.
        return 1 in (self.scale, other.scale) and _close(self.value, other.value, rounded)


def _close(first: Fraction, second: Fraction, rounded: bool) -> bool:
    """Equal to six decimal places, as in math-verify, but tiny numbers are not all zero."""
    if first == second or not rounded:
        return first == second
    gap = abs(first - second)
    return gap * 2_000_000 <= 1 and gap * 100_000 < abs(first)


def normalize(answer: str) -> str:
    """Without delimiters, emphasis, currency, degrees or a unit; Unicode symbols as LaTeX."""
    text = answer.translate(_SYMBOLS).strip()
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    text = text.strip().removesuffix(".").rstrip()
    unit = _UNIT.search(text)
    if unit is None:
        return _SYNONYMS.get(text.lower(), text)
    words = unit["marked"] or unit["bare"] or ""
    if _NOT_UNITS.search(words):
        return f"{text[: unit.start()]} {words.strip()}"
    scale = next((word for word in words.split()[:1] if word in SCALES), "")
    return f"{text[: unit.start()]} {scale}".strip()


def plain_number(text: str) -> PlainNumber | None:
    """The value of a normalized answer that is an integer, a decimal or a simple fraction."""
    number = _NUMBER.fullmatch(text)
    if number is None:
        return None
    if decimal := number["decimal"]:
        value = Fraction(decimal.replace(",", "").replace(" ", ""))
    else:
        digits = r"(?<=\{)\d++|\d" if "frac" in number["ratio"] else r"\d++"
        top, bottom = map(int, re.findall(digits, number["ratio"]))
        if bottom == 0:
            return None
        value = int(number["whole"] or 0) + Fraction(top, bottom)
    return PlainNumber(
        value=-value if number["sign"] == "-" else value,
        scale=SCALES.get(number["scale"], Fraction(1)),
        is_decimal=bool(decimal) and value.denominator != 1,
    )
