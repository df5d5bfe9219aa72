"""Which words lie behind a difference. It is often one of typography, such as curly quotes."""

import math
import re
from collections import Counter
from collections.abc import Iterable

# Not \w, which would cut a word at each combining mark.
_PUNCTUATION = r"!-/:-@\[-`{-~«»¿¡\u2010-\u2027"
_TOKENS = {"words": re.compile(rf"[^\s{_PUNCTUATION}]+|\S"), "characters": re.compile(r"\S")}
_DEVIATIONS = 3.0


def distinctive(
    lines: Iterable[str], others: Iterable[str], unit: str, most: int = 6
) -> dict[str, list[str]]:
    """The words that `lines` use most clearly "more" and "less" than `others` do."""
    own, other = (Counter(_TOKENS[unit].findall(" ".join(text))) for text in (lines, others))
    share = (own.total() + 1) / (own.total() + other.total() + 2)
    deviations = {
        word: (own[word] - share * both) / math.sqrt(both * share * (1 - share))
        for word, both in (own + other).items()
    }
    ranked = sorted(deviations, key=deviations.__getitem__)
    return {
        "more": [word for word in ranked[::-1][:most] if deviations[word] > _DEVIATIONS],
        "less": [word for word in ranked[:most] if deviations[word] < -_DEVIATIONS],
    }


def share_known(lines: Iterable[str], train: Iterable[str], unit: str) -> float:
    """Of the tokens of `lines`, apart from numbers and punctuation."""
    own, known = (_TOKENS[unit].findall(" ".join(text).lower()) for text in (lines, train))
    words = Counter(word for word in own if word[0].isalpha())
    return sum(words[word] for word in {*known}) / words.total() if words else 1.0
