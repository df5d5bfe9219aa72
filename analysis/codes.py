"""Finding the latent code that stands for a property of the translation."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence

from pyromt.metrics.translation import bleu_and_chrf
from pyromt.systems.latent import LatentTranslator

Code = tuple[float, ...]


def pick_codes[Label: Hashable](
    system: LatentTranslator,
    sources: Sequence[str],
    targets: Sequence[str],
    label_of: Callable[[str], Label | None],
    candidates: int = 8,
) -> dict[Label, Code]:
    """For each label that `label_of` finds in the targets, a code that makes translations show it.

    Tries the guide's commonest codes for that label on all the labelled sources. The one that
    gives the label most often wins, and then the one with the best chrF. Use validation text.
    """
    pairs = [pair for pair in zip(sources, targets, strict=True) if label_of(pair[1]) is not None]
    sources, targets = [source for source, _ in pairs], [target for _, target in pairs]
    seen: dict[Label, Counter[Code]] = defaultdict(Counter)
    for target, code in zip(targets, system.codes(sources, targets), strict=True):
        if (label := label_of(target)) is not None:
            seen[label][code] += 1

    def merit(label: Label, code: Code) -> tuple[int, float]:
        translations = system.translate(sources, code=code)
        shown = sum(label_of(text) == label for text in translations)
        return shown, bleu_and_chrf(translations, [targets])["chrf"]

    return {
        label: max(
            (code for code, _ in codes.most_common(candidates)), key=lambda c: merit(label, c)
        )
        for label, codes in seen.items()
    }
