"""Effects in plain sentences."""

from ..criticism import Effect

TITLES = {
    "length": "Length",
    "unigram": "Unigrams",
    "bigram": "Bigrams",
    "skip_bigram": "Skip-bigrams",
    "repeats": "Duplicate lines",
}
_THAN = "in training than the references' are"
# Each wording, then what fills it for a fall and for a rise.
_WORDINGS = {
    "length": ("is {} {} than the references", "shorter", "longer"),
    "unigram": (f"uses words that are {{}} {{}} {_THAN}", "rarer", "commoner"),
    "bigram": (f"uses adjacent pairs that are {{}} {{}} associated {_THAN}", "less", "more"),
    "skip_bigram": (
        f"uses pairs at any distance that are {{}} {{}} associated {_THAN}",
        "less",
        "more",
    ),
    "repeats": ("has a share of duplicate lines {} {} the references'", "below", "above"),
}


def sentence(finding: Effect) -> str:
    wording, *directions = _WORDINGS[finding.statistic]
    size, *ends = (abs(value) for value in (finding.value, finding.low, finding.high))
    unit = " points" if finding.statistic == "repeats" else "%"
    size, low, high = (f"{x:,.{int(x < 10)}f}{unit}" for x in (size, *sorted(ends)))
    claim = wording.format(size, directions[finding.value > 0])
    return f"{finding.system} {claim} ({low} to {high})."
