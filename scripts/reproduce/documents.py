"""Document systems beside the sentence model, at equal steps.

On real text one sentence model is trained first. Every row, its own included, goes on from there.
"""

from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import document_sets as sets
import numpy as np
import tyro
from document_sets import SYSTEMS
from tables import Row, Tables, print_rows

import pyromt
from pyromt.data.contrastive import Item, demo_pronouns
from pyromt.data.demo.register import register_of
from pyromt.metrics.bootstrap import bleu_difference, mean_difference
from pyromt.metrics.contrast import are_right
from pyromt.metrics.translation import bleu_and_chrf
from pyromt.systems.recipe import DEMO_OPTIONS

SENTENCES = "transformer"
DEMO = DEMO_OPTIONS | {"steps": 1500, "validate_every": 1500}


@dataclass(kw_only=True)
class InContext(Tables):
    demo: bool = False
    """The synthetic corpus, with its pronouns and registers."""
    bcontrast: Path | None = None
    """The folder of github.com/Unbabel/BConTrasT that has train.json.gz and dev.json."""
    biographies: Path | None = None
    """The Chinese-English Wikipedia biographies: train.zh-en.gz, dev.zh-en and zh2en-test.zh-en."""
    hansards: Path | None = None
    """hansards.36.2.e.gz and .f.gz, with each sitting's lines in hansards.36.2.docs.tsv."""
    contrastive: tuple[Path, ...] = ()
    """English-French contrastive sets, for the Hansards' models."""
    systems: tuple[str, ...] = tuple(SYSTEMS)
    first_steps: int = 2000
    """The steps of the sentence model that the rows start from."""
    steps: int = 500
    """Each row's further steps."""
    size: str = "tiny"

    def print_all(self) -> None:
        if self.demo:
            self.compare("demo", sets.demo(), {"Pronouns": demo_pronouns()})
        if self.bcontrast:
            self.compare("chats", sets.chats(self.bcontrast), {})
        if self.biographies:  # half of the pieces are Chinese characters
            self.compare("biographies", sets.biographies(self.biographies), {}, pieces=8000)
        if self.hansards:
            read = (pyromt.read_contrastive(each) for each in self.contrastive)
            names = (each.stem for each in self.contrastive)
            items = dict(zip(names, map(sets.as_in_hansards, read), strict=True))
            self.compare("hansards", sets.hansards(self.hansards), items)

    def compare(
        self, title: str, splits: sets.Splits, items: dict[str, list[Item]], pieces: int = 4000
    ) -> None:
        files, ids = {}, {}
        for name, key in ("train", "documents"), ("valid", "valid_documents"):
            lines = getattr(splits, name)
            files[name] = self.write(f"{title}.{name}", (line[:2] for line in lines))
            (ids[key],) = self.write(f"{title}.{name}.ids", (line[2:] for line in lines))
        budget = DEMO if title == "demo" else self.started(title, pieces, files)
        rows = [Row(SENTENCES, SENTENCES)]
        for name in self.systems:
            model, own = SYSTEMS[name]
            demo = pyromt.find(model).demo_options | DEMO if title == "demo" else {}
            rows.append(Row(name, model, demo | own | ids, SENTENCES))
        test = partial(_test, splits.test, items)
        _print(splits, [*items], self.results(f"documents-{title}", rows, test, **files, **budget))

    def started(self, title: str, pieces: int, files: dict[str, Any]) -> dict[str, Any]:
        """Trains the first sentence model, and gives the options that go on from it."""
        options = {"size": self.size, "dropout": 0.1, "vocabulary_size": pieces}
        row = Row("first", SENTENCES, options | _budget(self.first_steps))
        run = self.results(folder := f"documents-{title}", [row], _no_test, **files)["first"]["run"]
        further = {"learning_rate": 2e-3, "warmup": 100} | _budget(self.steps)
        return {"start": self.out / folder / run} | further


def _budget(steps: int) -> dict[str, int]:
    return {"steps": steps, "validate_every": steps}


def _no_test(_: Any) -> dict[str, Any]:
    return {}


def _test(lines: list[sets.Line], items: dict[str, list[Item]], system: Any) -> dict[str, Any]:
    sources, _, ids = zip(*lines, strict=True)
    layout = {"documents": ids} if system.reads_documents else {}
    found = {"text": system.translate(sources, **layout)}
    if type(system).__name__ == "DocGlobal":
        found["alone"] = system.translate(sources, documents=[*map(str, range(len(ids)))])
    for name, own in items.items():
        found[name] = are_right(system.contrast_scores(own))
    return found


def _print(splits: sets.Splits, contrastive: list[str], results: dict[str, Any]) -> None:
    def unseen(lines: list[str]) -> list[str]:
        return [lines[number] for number in kept]

    kept, base, lines = splits.unseen(), results[SENTENCES], []
    references = unseen([line[1] for line in splits.test])
    if "doc_global" in results:
        results = results | {"doc_global, alone": {"text": results["doc_global"]["alone"]}}
    for name, result in results.items():
        scores = bleu_and_chrf(text := unseen(result["text"]), [references])
        gain = "" if result is base else bleu_difference(text, unseen(base["text"]), references)
        accuracies = [_accuracy(result.get(each), base[each]) for each in contrastive]
        registers = [_one_register(splits.test, result["text"])] * (contrastive == ["Pronouns"])
        lines.append(
            [name, f"{scores['bleu']:.1f}", gain, f"{scores['chrf']:.1f}", *accuracies, *registers]
        )
    header = ["System", "BLEU", "Gain (95% interval)", "chrF", *contrastive, "One register"]
    print(f"{len(splits.train):,} training pairs; {len(kept):,} test pairs that are not among them")
    print_rows(header[: len(lines[0])], lines)


def _accuracy(own: list[bool] | None, base: list[bool]) -> str:
    if own is None:
        return ""
    gain = "" if own is base else f", {mean_difference(100 * np.array(own), 100 * np.array(base))}"
    return f"{100 * np.mean(own):.1f}{gain}"


def _one_register(lines: list[sets.Line], outputs: list[str]) -> str:
    """Of the documents that show a register twice or more, the share that keep to one."""
    documents = groupby(zip(lines, outputs, strict=True), lambda each: each[0][2].split("\t")[0])
    shown = ([*filter(None, (register_of(text) for _, text in own))] for _, own in documents)
    return f"{np.mean([len(set(each)) == 1 for each in shown if len(each) > 1]):.0%}"


if __name__ == "__main__":
    tyro.cli(InContext, description=__doc__).print_all()
