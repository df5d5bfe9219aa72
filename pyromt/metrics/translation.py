"""Corpus BLEU and chrF, through sacrebleu."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from pyromt.data.text import check_aligned
from pyromt.errors import UserError

TOKENISERS = ("13a", "intl", "zh", "char", "none")
_HAN = re.compile("[\u3400-\u9fff]")
# Japanese kana, Thai, Lao, Tibetan, Myanmar and Khmer are written without spaces between words.
_UNSPACED = re.compile("[\u3040-\u30ff\u0e00-\u109f\u1780-\u17ff]")


def fitting_tokeniser(references: Sequence[str]) -> str:
    text = "".join(references)
    if len(_UNSPACED.findall(text)) > 0.1 * len(text):
        return "char"
    return "zh" if len(_HAN.findall(text)) > 0.1 * len(text) else "13a"


def bleu_and_chrf(
    translations: Sequence[str], references: Sequence[Sequence[str]], tokeniser: str | None = None
) -> dict[str, Any]:
    """Both in percent, with their signatures. `references` holds one list for each reference."""
    from sacrebleu.metrics import BLEU, CHRF  # slow to import, and translating does not need it

    check_aligned([translations, *references], ["the output", *["a reference"] * len(references)])
    if tokeniser not in (None, *TOKENISERS):
        raise UserError(f"--tokeniser must be one of {', '.join(TOKENISERS)}, not {tokeniser!r}.")
    bleu = BLEU(tokenize=tokeniser or fitting_tokeniser(references[0]), force=True)
    metrics = {"bleu": bleu, "chrf": CHRF()}
    scores = {name: m.corpus_score(translations, references).score for name, m in metrics.items()}
    return scores | {f"{name}_signature": str(m.get_signature()) for name, m in metrics.items()}


class CorpusMetric:
    """sacrebleu's "bleu" or "chrf" as a function of summed statistics, for resampling lines."""

    def __init__(self, name: str, references: Sequence[str]) -> None:
        from sacrebleu.metrics import BLEU, CHRF

        self.references = references
        self._metric: Any = (
            BLEU(tokenize=fitting_tokeniser(references), force=True, references=[references])
            if name == "bleu"
            else CHRF(references=[references])
        )

    @property
    def signature(self) -> str:
        return str(self._metric.get_signature())

    def statistics(self, lines: Sequence[str]) -> np.ndarray:
        check_aligned([lines, self.references], ["the output", "the reference"])
        return np.array(self._metric._extract_corpus_statistics(lines, None), float)

    def __call__(self, sums: np.ndarray) -> float:
        return self._metric._compute_score_from_stats(sums.astype(int).tolist()).score
