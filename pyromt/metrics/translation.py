"""Corpus BLEU and chrF, through sacrebleu."""

import re
from collections.abc import Sequence
from typing import Any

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
