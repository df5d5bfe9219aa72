"""A generative model of trees with a parser as its proposal: sampling, scoring and reranking."""

import math
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from pyromt.data.actions import trimmed
from pyromt.data.corpus import Corpus
from pyromt.data.text import File, clean_lines, read_lines
from pyromt.data.trees import Tree, read_trees, tokens_of
from pyromt.distributions.derivations import Derivations
from pyromt.errors import Diverged, UserError
from pyromt.hardware import batch_budget, one_at_a_time, seeded, side_by_side
from pyromt.messages import log
from pyromt.metrics.brackets import bracket_scores
from pyromt.systems.generative import in_rounds
from pyromt.systems.parsing import Sentence, TreeSystem
from pyromt.systems.system import Metrics
from pyromt.systems.text import check_draws, perplexity
from pyromt.train.options import Data, Training

SAMPLES = 100
_TREES_TO_TRY, _UNTRAINED_F1 = 50, 30


class Weighed(NamedTuple):
    """What importance sampling finds for one sentence."""

    log_prob: float
    """Of the sentence, with its tree summed out."""
    tree: Tree
    """The sample that the generative model likes best."""
    entropy: float
    """Of the proposal: exact for a CRF, and otherwise from the samples."""
    effective_samples: float


class TreeGenerator(TreeSystem):
    criterion = ("nll", -1)
    learns_from_monolingual = True

    @classmethod
    def corpora(cls, data: Data) -> tuple[Corpus, Corpus]:
        if data.source_text and isinstance(data, Training) and not data.start:
            raise UserError(
                "--source-text needs --start: an untrained guide would teach the grammar random "
                "trees. Fit on the trees alone first, and start from that run."
            )
        return super().corpora(data)

    def study(self, corpus: Corpus) -> None:
        """Warns if training relies on a guide that cannot parse yet."""
        if corpus.monolingual:
            harm = "the text will teach the grammar wrong trees"
        elif not any(parameter.requires_grad for parameter in self.parser.parameters()):
            harm = "being frozen it will give poor parses and perplexities"
        else:
            return
        trees = corpus.sides[0][:: math.ceil(len(corpus) / _TREES_TO_TRY)]
        if (f1 := TreeSystem.evaluate(self, trees)["f1"]) < _UNTRAINED_F1:
            log.warning(
                f"The guide's F1 on the training trees is {f1:.0f}, so {harm}. "
                "Give --start a run whose parser is trained."
            )

    def prior(self) -> Derivations:
        """p(x, t)."""
        raise NotImplementedError

    def sample(self, n: int = 1, seed: int | None = None) -> list[Tree]:
        """Trees with their words. An unknown word is spelled as its class, such as <unk:x:ed>."""
        return [tree for _, tree in self.samples(n, seed=seed)]

    def samples(
        self, n: int, greedy: bool = False, seed: int | None = None
    ) -> Iterator[tuple[str, Tree]]:
        """Each sentence and its tree, as they come."""
        self._refuse(["greedy"] * greedy)
        for count, own_seed in in_rounds(n, batch_budget(self.device, 256), seed):
            with self.predicting(), seeded(own_seed, self.device):
                drawn = self.prior().sample((count,))
            trees = map(self.vocabulary.tree, trimmed(drawn).tolist())
            yield from ((tree.sentence, tree) for tree in trees)

    def score(self, items: Iterable[Tree | str], **options: Any) -> list[float]:  # type: ignore
        """log p(x) of each sentence, by `weigh`, or log p(x, t) if they are all `Tree`s."""
        items = items if isinstance(items, str) else [*items]
        if items and all(isinstance(item, Tree) for item in items):
            self._refuse(options)
            return self._score_trees(items, lambda _: self.prior())
        return [each.log_prob if each else -math.inf for each in self.weigh(items, **options)]  # type: ignore

    def score_files(
        self, *files: File, encoding: str = "utf-8", trees: bool = False, **options: Any
    ) -> list[float]:
        if trees:
            return self.score(read_trees(*files, encoding=encoding), **options)
        if len(files) != 1:
            raise UserError("Give one file of sentences, or add --trees for files of trees.")
        return self.score(read_lines(files[0], encoding), **options)

    def weigh(
        self, lines: Iterable[str], samples: int = SAMPLES, proposal: TreeSystem | None = None
    ) -> list[Weighed | None]:
        """Draws trees for each sentence from the guide, or from another run's parser.

        The text seeds the noise, so a sentence gets the same result in any company.
        """
        weigh = self._weighing(samples, proposal)
        sentences = [tokens_of(line, number) for number, line in enumerate(clean_lines(lines), 1)]
        self._check_lengths(sentences)
        found = iter(weigh([*filter(None, sentences)]))
        return [next(found) if words else None for words in sentences]

    def evaluate(  # type: ignore
        self,
        trees: Iterable[Tree | str],
        samples: int | None = None,
        proposal: TreeSystem | None = None,
        latent_samples: int | None = None,
        **options: Any,
    ) -> Metrics:
        """The parser's bracket scores, then what importance sampling from it gives."""
        if len(given := [each for each in (samples, latent_samples) if each is not None]) > 1:
            raise UserError("--samples and --latent-samples are the same here. Give one.")
        weigh = self._weighing(given[0] if given else SAMPLES, proposal)
        gold = self._gold(trees)
        metrics = TreeSystem.evaluate(proposal or self, gold, **options)
        log_probs, reranked, entropies, sizes = zip(*weigh([t.words for t in gold]), strict=True)
        return metrics | {
            "reranked_f1": bracket_scores(reranked, gold)["f1"],
            "perplexity": perplexity(-sum(log_probs) / sum(len(tree.words) for tree in gold)),
            "entropy": float(np.mean(entropies)),
            "effective_samples": float(np.mean(sizes)),
        }

    def validate(self, trees: Sequence[Tree]) -> Metrics:  # type: ignore
        """With the joint NLL a word of the gold trees that are possible, which needs no samples."""
        scores, words = np.array(self.score(trees)), np.array([len(t.words) for t in trees])
        possible = np.isfinite(scores)
        nll = float(-scores[possible].sum() / words[possible].sum()) if possible.any() else math.nan
        return {"nll": nll, "f1": TreeSystem.evaluate(self, trees)["f1"]}

    def _parsing(
        self, samples: int | None = None, proposal: TreeSystem | None = None, **options: Any
    ) -> Callable[[Sequence[Sentence]], list[Tree]]:
        if samples is None and proposal is None:
            return super()._parsing(**options)
        self._refuse(options)
        weigh = self._weighing(SAMPLES if samples is None else samples, proposal)
        return lambda sentences: [each.tree for each in weigh(sentences)]

    def _weighing(
        self, samples: int, proposal: TreeSystem | None
    ) -> Callable[[Sequence[Sentence]], list[Weighed]]:
        check_draws(samples)
        proposer = proposal or self
        if not isinstance(proposer, TreeSystem) or proposer.vocabulary != self.vocabulary:
            raise UserError("--proposal must be a parser that was fitted on the same trees.")

        def weigh(sentences: Sequence[Sentence]) -> list[Weighed]:
            with self.predicting("float32"), proposer.predicting("float32"):
                return side_by_side(partial(self._weigh, proposer, samples), sentences, self.device)

        return weigh

    @torch.no_grad()
    def _weigh(self, proposer: TreeSystem, samples: int, words: Sentence) -> Weighed:
        [(_, ids)], seed = self._in_batches([words]), zlib.crc32(" ".join(words).encode())
        proposal: Derivations = proposer.parser(ids[0], proposing=True)
        at_once = max(1, batch_budget(self.device, 8192) // len(words))
        log_ps, log_qs, best = [], [], []
        for start in range(0, samples, at_once):
            with one_at_a_time, seeded(seed + start, self.device):
                drawn = proposal.sample((min(at_once, samples - start),))
            # Copies are scored once, but each keeps its weight and counts towards `samples`.
            trees, which = trimmed(drawn).unique(dim=0, return_inverse=True)
            log_p = self.prior().log_prob(trees)
            log_ps.append(log_p[which])
            log_qs.append(proposal.log_prob(trees)[which])
            best.append((log_p.max().item(), trees[log_p.argmax()].tolist()))
        log_p, log_q = torch.cat(log_ps).double(), torch.cat(log_qs).double()
        if (weights := log_p - log_q).isnan().any():
            raise Diverged
        try:
            entropy = proposal.entropy()
        except NotImplementedError:
            entropy = -log_q.mean()
        return Weighed(
            weights.logsumexp(0).item() - math.log(samples),
            self.vocabulary.tree(max(best)[1], words),
            entropy.item(),
            (1 / weights.softmax(0).square().sum()).nan_to_num(0).item(),
        )
