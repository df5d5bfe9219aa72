"""Effects in plain sentences."""

from ..criticism import Effect

TITLES = {
    "length": "Length",
    "unigram": "Unigrams",
    "bigram": "Bigrams",
    "skip_bigram": "Skip-bigrams",
    "repeats": "Repeated lines",
}
_TYPICAL = "typical of the training text than the references have"
# Each wording, then what fills it for a fall and for a rise.
_WORDINGS = {
    "length": ("is {} {} than the references", "shorter", "longer"),
    "unigram": (f"has words {{}} {{}} {_TYPICAL}", "less", "more"),
    "bigram": (f"has adjacent pairs {{}} {{}} {_TYPICAL}", "less", "more"),
    "skip_bigram": (
        f"has pairs at any distance {{}} {{}} {_TYPICAL}",
        "less",
        "more",
    ),
    "repeats": ("repeats itself in {} {} of its lines than the references do", "fewer", "more"),
}


def sentence(finding: Effect) -> str:
    wording, *directions = _WORDINGS[finding.statistic]
    size, *ends = (abs(value) for value in (finding.value, finding.low, finding.high))
    claim = wording.format(_percent(size), directions[finding.value > 0])
    return f"{finding.system} {claim} ({_percent(min(ends))} to {_percent(max(ends))})."


def _percent(value: float) -> str:
    return f"{value:,.{int(value < 10)}f}%"
