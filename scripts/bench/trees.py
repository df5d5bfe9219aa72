"""Times the tree CRF beside torch-struct and supar, and the RNNG batched. Needs an idle machine."""

import json
import tempfile
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any

import torch
import tyro
from peers import environment
from pyro.infer import SVI
from reference import PEERS, PYROMT, THREADS, TUNED_MALLOC, run

import pyromt
from pyromt.distributions import TreeCRF
from pyromt.hardware import keep_freed_memory
from pyromt.infer import FusedAdamW

BATCH, LENGTH = 32, 40
TARGETS = {"inside": 2, "entropy": 2, "samples": 5, "best": 1}


def seconds(job: Callable[[], Any]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def charts(scratch: Path, rounds: int) -> None:
    """With the dummy forbidden, one label gives the peers' binary trees."""
    torch.save(spans := torch.randn(BATCH, LENGTH, LENGTH), scratch / "scores")
    scores = torch.stack([torch.full_like(spans, -torch.inf), spans], -1).requires_grad_()
    jobs = {
        "inside": lambda: torch.autograd.grad(TreeCRF(scores).log_partition().sum(), scores),
        "entropy": lambda: torch.autograd.grad(TreeCRF(scores).entropy().sum(), scores),
        "samples": lambda: TreeCRF(scores).sample((8,)),
        "best": lambda: TreeCRF(scores).mode,
    }
    python, times = environment.python(Path(".peers")), []
    for _ in range(rounds):
        theirs = json.loads(
            run(python, PEERS / "time_charts.py", scratch / "scores", **TUNED_MALLOC)[0]
        )
        entropy = torch.tensor(theirs["entropy"])
        torch.testing.assert_close(TreeCRF(scores).entropy(), entropy, rtol=1e-3, atol=0)
        ours = {name: median(seconds(job) for _ in range(9)) for name, job in jobs.items()}
        times.append({"pyromt": ours, **theirs["seconds"]})
    for name, target in TARGETS.items():
        tools = [tool for tool in times[0] if name in times[0][tool]]
        rates = {tool: BATCH / median(each[tool][name] for each in times) for tool in tools}
        ratio = rates["pyromt"] / max(rates[peer] for peer in tools[1:])
        listed = ", ".join(f"{tool} {rate:,.0f}" for tool, rate in rates.items())
        print(f"{name}: {listed} sentences a second; {ratio:.1f} times (target {target})")


def words_a_second(system: Any, treebank: Any, tokens: int, steps: int) -> float:
    svi = SVI(system.model, system.guide, FusedAdamW(system.parameters(), 1e-3), system.elbo())
    first, *batches = islice(treebank.batches(tokens, seed=0), steps + 1)
    svi.step(first)
    words = sum(int(batch.source[..., 0].count_nonzero()) for batch in batches)
    return words / seconds(lambda: [*map(svi.step, batches)])


def main(ptb: Path, rounds: int = 3) -> None:
    """Prints the charts' rates, the generative RNNG's, and the cost of a 200-word sentence.

    Args:
        ptb: A folder of trees.
        rounds: Times to repeat the charts.
    """
    keep_freed_memory()
    torch.set_num_threads(THREADS)
    treebank, rnng = pyromt.Treebank.read(ptb), pyromt.find("rnng")
    with tempfile.TemporaryDirectory() as folder:
        charts(scratch := Path(folder), rounds)
        for composition in ("basic", "attention"):
            system = rnng(treebank.vocabulary, parser_weight=0, composition=composition)
            alone = words_a_second(system, treebank, 1, 60)
            for tokens in (rnng.training_options["batch_tokens"], 2048):
                batched = words_a_second(system, treebank, tokens, 20)
                print(
                    f"{composition}, {tokens}: {batched:,.0f} words a second, {alone:,.0f} for one "
                    f"sentence at a time; {batched / alone:.1f} times (target 10)"
                )
        words = [word for tree in treebank.trees for word in tree.words]
        (long := scratch / "long").write_text(" ".join(words[:200]), "utf-8")
        fitted = pyromt.fit(rnng, scratch / "run", train=ptb, steps=100)
        for flags in ([], ["--samples", "100"]):
            start = time.perf_counter()
            _, megabytes = run(*PYROMT, "parse", fitted, long, *flags)
            print(f"200 words {flags}: {time.perf_counter() - start:.1f} s, {megabytes:,.0f} MB")


if __name__ == "__main__":
    tyro.cli(main)
