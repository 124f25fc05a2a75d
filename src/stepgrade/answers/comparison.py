"""Whether two answers are the same. Only what needs algebra goes to math-verify."""

import re
from collections.abc import Sequence
from functools import lru_cache

from stepgrade.answers.extraction import MAX_ANSWER_CHARS, extract_answer
from stepgrade.answers.reading import PlainNumber, normalize, plain_number
from stepgrade.answers.symbolic import Verdict, compare_symbolically

_OR = re.compile(r"[ ,(]*\bor\b(?: (?:maybe|perhaps|possibly))? ?")
_CHOICE = re.compile(r"\(([A-J])\)(?!.*\b[A-J]\b)[ :]*+(.*)|([A-J])[).:] (?!.*\b[A-J]\b)(.*)")
_WORDS = re.compile(r"(?>[^\W\d_]|[ '’])++")


def same_answer(gold: str, prediction: str) -> bool:
    """Whether the prediction equals the gold answer. A comparison past its limits is False."""
    return compare(gold, prediction) is Verdict.SAME


def group_answers(answers: Sequence[str | None]) -> list[int | None]:
    """For each answer, the index of the first one that is equivalent to it."""
    groups: dict[str, int] = {}
    leaders: list[str] = []
    for index, answer in enumerate(answers):
        if answer is not None and answer not in groups:
            groups[answer] = groups.get(_find_leader(answer, leaders), index)
    return [None if answer is None else groups[answer] for answer in answers]


def _find_leader(answer: str, leaders: list[str]) -> str:
    """The leader that equals this answer, which otherwise becomes a leader itself."""
    for leader in list(leaders):
        verdict = compare(leader, answer)
        # math-verify is more lenient one way round ("x = 3" and "3"), and a vote has no gold.
        if verdict is Verdict.DIFFERENT and re.search(r"[=<>]|\\[lg]e", leader + answer):
            verdict = compare(answer, leader)
        if verdict is Verdict.SAME:
            return leader
        # An answer that runs into the limits stands alone, and so does not cost them for each pair.
        if not verdict.is_decided:
            if not compare("0", answer).is_decided:
                return answer
            if not compare("0", leader).is_decided:
                leaders.remove(leader)
    leaders.append(answer)
    return answer


def compare(gold: str, prediction: str) -> Verdict:
    if gold == prediction and gold.strip():
        return Verdict.SAME
    if "\\boxed" in gold or "####" in gold:  # a worked solution given as the answer
        gold = extract_answer(gold) or gold
    if max(len(gold), len(prediction)) > MAX_ANSWER_CHARS:
        return Verdict.TOO_LONG
    return _compare(gold, prediction)


@lru_cache(maxsize=16384)
def _read(answer: str) -> tuple[str, PlainNumber | None]:
    text = normalize(answer)
    return text, plain_number(text)


@lru_cache(maxsize=16384)
def _compare(gold: str, prediction: str) -> Verdict:
    (gold, gold_number), (prediction, number) = _read(gold), _read(prediction)
    if gold_number and number:
        return Verdict.of(gold_number.equals(number))
    if not gold or not prediction:
        return Verdict.DIFFERENT
    if gold == prediction:
        return Verdict.SAME
    if len(offers := _OR.split(prediction)) > 1:
        return _compare_offers(gold, offers, gold_number is not None)
    if choice := _CHOICE.fullmatch(prediction):
        letter, value = choice[1] or choice[3], choice[2] or choice[4] or ""
        by_letter = _CHOICE.fullmatch(gold) or (len(gold) == 1 and gold.isalpha())
        return _compare(gold, letter if by_letter else value)
    if choice := _CHOICE.fullmatch(gold):
        return _compare(prediction, gold)
    gold_words, words = _WORDS.fullmatch(gold), _WORDS.fullmatch(prediction)
    if (gold_words and number) or (words and gold_number):
        return Verdict.DIFFERENT
    if gold_words and words:
        same = gold.casefold() == prediction.casefold()
        # As products of letters, "xy" and "yx" are equal, but so would be "east" and "seat".
        if same or not 1 < len(gold) < 4:
            return Verdict.of(same)
    return compare_symbolically(gold, prediction)


def _compare_offers(gold: str, offers: list[str], gold_is_one_number: bool) -> Verdict:
    """ "3 or 5" is right only if the gold answer lists both, or both are ways to write it."""
    offers = [one[:-1] if one.count(")") > one.count("(") else one for one in offers]
    verdicts = (_compare(gold, offer) for offer in offers)
    verdict = next((one for one in verdicts if one is not Verdict.SAME), Verdict.SAME)
    if verdict is Verdict.DIFFERENT and not gold_is_one_number and not _WORDS.fullmatch(gold):
        return compare_symbolically(gold, ", ".join(offers))
    return verdict
