"""Every figure of a report, in plain types. It is summary.json, and the page is made from it."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from pyromt.metrics.bootstrap import paired_difference
from pyromt.metrics.translation import CorpusMetric

from ..criticism import Comparison
from ..criticism.effects import LEVEL
from ..criticism.words import distinctive
from .findings import sentence
from .runs import RunStudy

Summary = dict[str, Any]


class Output(NamedTuple):
    name: str
    lines: list[str]
    against: str | None
    """The output that its BLEU is set against, or None if it translates nothing."""


def summarise(
    comparison: Comparison | None,
    outputs: Sequence[Output],
    references: Sequence[str],
    studies: Sequence[RunStudy],
) -> Summary:
    return {
        **(_of_comparison(comparison) if comparison else {}),
        "words": {
            each.name: distinctive(each.lines, references, comparison.unit)
            for each in outputs
            if comparison
        },
        **_scores([output for output in outputs if output.against], references),
        "runs": {study.name: _of_run(study) for study in studies},
    }


def _of_comparison(comparison: Comparison) -> Summary:
    fits = comparison.fits
    return {
        "lines": comparison.lines,
        "training_lines": comparison.training_lines,
        "unit": comparison.unit,
        "warnings": comparison.warnings,
        "level": 100 * LEVEL,
        "systems": list(fits["unigram"].groups[1:]),
        "findings": [
            effect._asdict() | {"sentence": sentence(effect)} for effect in comparison.findings
        ],
        "effects": [
            effect._asdict() | {"finding": effect.finding} for effect in comparison.effects
        ],
        "checks": {name: fit.checks() for name, fit in fits.items()},
        "convergence": {name: found for name, fit in fits.items() if (found := fit.convergence())},
    }


def _scores(outputs: Sequence[Output], references: Sequence[str]) -> Summary:
    scores: dict[str, Summary] = {each.name: {"against": each.against} for each in outputs}
    signatures = {}
    for name in ("bleu", "chrf") if outputs else ():
        metric = CorpusMetric(name, references)
        counts = {each.name: metric.statistics(each.lines) for each in outputs}
        signatures[name] = metric.signature
        for system, row in scores.items():
            row[name] = metric(counts[system].sum(0))
            if row["against"] != system:
                gain = paired_difference(metric, counts[system], counts[row["against"]])
                row[f"{name}_gain"] = gain._asdict() | {"tie": gain.tie}
    return {"scores": scores, "signatures": signatures}


def _of_run(study: RunStudy) -> Summary:
    best = study.best_validation()
    summary: Summary = {
        "model": study.description["model"] or study.description["class"],
        "validation": {
            k: v for k, v in best.items() if not isinstance(v, str) and math.isfinite(v)
        },
        "warnings": study.system.diagnose(best) if best else [],
    }
    if smoothing := study.description["settings"].get("label_smoothing"):
        summary["warnings"].append(
            f"It was trained with label smoothing of {smoothing:g}, which harms its samples and so "
            "its MBR. To study the distribution, train with --label-smoothing 0."
        )
    if study.oracle:
        best_of, beam, mbr = study.oracle
        summary["meteor"] = {"beam": beam, "mbr": mbr, "oracle": best_of.tolist()}
        summary["cut_off"] = study.cut_off
    if study.spread:
        probability, distinct, beam_share = study.spread
        lines, sampled = len(distinct), int(np.count_nonzero(beam_share))
        ends = stats.binomtest(sampled, lines).proportion_ci(0.95, "wilson")
        summary["spread"] = {
            "lines": lines,
            "probability": 100 * probability[:, -1].mean(),
            "distinct": distinct.mean(),
            "beam_share": 100 * beam_share.mean(),
            "beam_sampled": {
                "value": 100 * sampled / lines,
                "low": 100 * ends.low,
                "high": 100 * ends.high,
            },
        }
    return summary
