"""Both parsers and the generative RNNG on two treebanks, and learning from plain text."""

import re
import subprocess
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import tyro
from tables import Row, Tables, perplexity, print_rows

import pyromt
from pyromt import Tree, read_trees
from pyromt.metrics.bootstrap import paired_difference
from pyromt.metrics.brackets import bracket_counts, f1

Part = Literal["ptb", "gum", "text"]
Result = dict[str, Any]

STEPS = {"ptb": 2000, "gum": 2500, "text": 750}
LABELLED, FURTHER_STEPS = 1000, 500
HEADER = ["F1", "Reranked F1", "Perplexity", "Entropy", "Effective samples"]


@dataclass(kw_only=True)
class Parsing(Tables):
    ptb: Path
    """NLTK's sample of the Penn Treebank: a folder with wsj_0001.mrg to wsj_0179.mrg."""
    gum: Path
    """GUM's constituent trees, in the folders train, dev and test."""
    parts: tuple[Part, ...] = ("ptb", "gum", "text")
    evalb: Path | None = None
    """A folder with the evalb program and COLLINS.prm, to check each F1 against."""

    def files(self, part: Part) -> dict[str, list[Path]]:
        if part == "gum":
            names = {"train": "train", "valid": "dev", "test": "test"}
            return {split: [self.gum / name] for split, name in names.items()}
        numbers = {"train": range(1, 140), "valid": range(140, 160), "test": range(160, 180)}
        files = {s: [self.ptb / f"wsj_{n:04}.mrg" for n in each] for s, each in numbers.items()}
        if part == "text":
            files["train"] = self.write("labelled", zip(map(str, self.all_trees()[:LABELLED])))
        return files

    def all_trees(self) -> list[Tree]:
        return read_trees(*self.files("ptb")["train"])

    def fit(self, part: Part, row: Row, proposals: dict[str, Path] | None = None) -> Result:
        """The run, and what it makes of the test set with each proposal."""
        files = self.files(part)
        test = partial(_test, files.pop("test"), proposals)
        [result] = self.results(part, [row], test, **files, steps=STEPS[part]).values()
        return result | {"run": self.out / part / result["run"]}

    def parser(self, part: Part, name: str) -> Path:
        return self.fit(part, Row(name, name), {})["run"]

    def supervised(self, part: Part) -> dict[str, Result]:
        """One generative model, under either parser's proposals."""
        parsers = {name: self.parser(part, name) for name in ("crf_parser", "rnng_parser")}
        row = Row("rnng", "rnng", {"start": parsers["crf_parser"], "parser_weight": 0})
        return {name: self.fit(part, row, parsers)[name] for name in parsers}

    def with_text(self) -> dict[str, Result]:
        """Both further runs start from one supervised run, and take as many steps."""
        frozen = {"start": self.parser("text", "crf_parser"), "parser_weight": 0}
        first = self.fit("text", Row("supervised", "rnng", frozen))
        [text] = self.write("unlabelled", zip(t.sentence for t in self.all_trees()[LABELLED:]))
        further = {"start": first["run"], "parser_weight": 100, "steps": FURTHER_STEPS}
        rows = [
            Row("further, on trees", "rnng", further),
            Row("further, with text", "rnng", further | {"source_text": text}),
        ]
        return {"supervised": first["own"]} | {r.name: self.fit("text", r)["own"] for r in rows}

    def print_all(self) -> None:
        for part in self.parts:
            results = self.with_text() if part == "text" else self.supervised(part)
            gold = read_trees(*self.files(part)["test"])
            counts = {name: _counts(result, gold) for name, result in results.items()}
            first, rows = next(iter(counts.values())), []
            for (name, own), result in zip(counts.items(), results.values(), strict=True):
                metrics = [*zip((f1, f1, perplexity), own, first, strict=True)]
                cells = [f"{metric(ours.sum(0)):.1f}" for metric, ours, _ in metrics]
                rows.append([name, *cells, *(f"{each:.1f}" for each in result["proposal"])])
                if own is not first:
                    rows.append(["Change", *(paired_difference(*each) for each in metrics), "", ""])
                print(f"Reranking under {name}: {paired_difference(f1, own[1], own[0])}")
                if self.evalb:
                    theirs = self.by_evalb(result["best"], gold)
                    print(f"evalb: {theirs}; ours: {f1(own[0].sum(0)):.2f}")
            print_rows([part, *HEADER], rows)

    def by_evalb(self, parses: list[str], gold: list[Tree]) -> str:
        """evalb finds each side's punctuation by its own tags, so the parses get the gold ones."""
        assert self.evalb
        pairs = zip(gold, map(Tree.of, parses), strict=True)
        tagged = ((truth, Tree(own.words, truth.tags, own.brackets)) for truth, own in pairs)
        files = self.write("evalb", ([f"(TOP {tree})" for tree in pair] for pair in tagged))
        command = [self.evalb / "evalb", "-p", self.evalb / "COLLINS.prm", *files]
        output = subprocess.run(command, capture_output=True, text=True).stdout
        return re.findall(r"FMeasure += +(\S+)", output)[0]


def _test(files: list[Path], proposals: dict[str, Path] | None, system: Any) -> Result:
    sentences, results = [tree.sentence for tree in read_trees(*files)], {}
    loaded: dict[str, Any] = (
        {"own": system} if proposals is None else {n: pyromt.load(r) for n, r in proposals.items()}
    )
    for name, proposal in loaded.items():
        log_probs, trees, *others = zip(*system.weigh(sentences, proposal=proposal), strict=True)
        results[name] = {
            "best": [*map(str, proposal.parse(sentences))],
            "reranked": [*map(str, trees)],
            "log_probs": log_probs,
            "proposal": np.mean(others, 1).tolist(),
        }
    return results


def _counts(result: Result, gold: list[Tree]) -> list[np.ndarray]:
    parses = ([*map(Tree.of, result[key])] for key in ("best", "reranked"))
    nats = np.stack([result["log_probs"], [len(tree.words) for tree in gold]], 1)
    return [*(bracket_counts(each, gold) for each in parses), nats]


if __name__ == "__main__":
    tyro.cli(Parsing, description=__doc__).print_all()
