"""Fits MICVAE on the synthetic demo corpus, and shows that z has found the hidden register."""

from pathlib import Path

import pyromt
from pyromt.analysis.codes import pick_codes  # pyright: ignore[reportMissingImports]
from pyromt.cli.results import print_metrics
from pyromt.data.demo import register_of, sentences
from pyromt.hardware import keep_freed_memory
from pyromt.metrics.translation import bleu_and_chrf
from pyromt.systems.latent import LatentTranslator


def show(run: Path) -> dict[str, float]:
    """Prints translations and metrics of the test sentences, and returns the metrics."""
    system, test = pyromt.load(run), sentences("test")
    assert isinstance(system, LatentTranslator)
    sources = [pair.english for pair in test]
    metrics = system.evaluate(sources, [pair.german for pair in test])
    both = [[pair.renderings[register] for pair in test] for register in ("du", "Sie")]
    metrics |= bleu_and_chrf(system.translate(sources), both)

    codes = pick_codes(system, *pyromt.Corpus.demo("valid").sides, label_of=register_of)
    marked = [pair for pair in test if register_of(pair.german)]
    outputs = {}
    for register, code in sorted(codes.items(), reverse=True):
        outputs[register] = system.translate([pair.english for pair in marked], code=code)
        hits = [register_of(text) == register for text in outputs[register]]
        references = [pair.renderings[register] for pair in marked]
        metrics[f"{register}_code"] = " ".join(map(str, code))
        metrics[f"{register}_percent"] = 100 * sum(hits) / len(hits)
        metrics[f"{register}_bleu"] = bleu_and_chrf(outputs[register], [references])["bleu"]

    print("\nThe English does not say du or Sie. Setting the latent code chooses:\n")
    for index, pair in enumerate(marked[:4]):
        print(pair.english)
        for register, texts in outputs.items():
            print(f"  {register + ' code':<9} {texts[index]}")
    print(f"\nOn {len(test)} synthetic test sentences, with both registers as references:\n")
    print_metrics(metrics)
    return metrics


if __name__ == "__main__":
    keep_freed_memory()
    show(pyromt.fit("micvae"))
