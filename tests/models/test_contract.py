"""What every file in models/ must do. A new file is picked up with no change here."""

from dataclasses import replace

import pyro
import pytest
import torch
import torch.nn.functional as F
from pyro import poutine
from pyro.infer import SVI, Predictive
from pyro.poutine.util import prune_subsample_sites

import pyromt
from pyromt.data.symbols import EOS, PAD
from pyromt.distributions.sparse import Sparse
from pyromt.systems.parsing import TreeSystem
from pyromt.systems.text import TextSystem
from pyromt.train.run import weights_of


def notebook_svi(system):
    rate = 5e-3 if isinstance(system, TextSystem) else 5e-2
    if getattr(system.settings, "estimator", "") == "sparsemap":  # or one value takes its support
        rate = min(rate, 1e-2)
    return SVI(system.model, system.guide, pyro.optim.Adam({"lr": rate}), system.elbo())


def mean_score(system, corpus):
    return torch.tensor(system.score(*(side[:20] for side in corpus.sides))).mean()


def last_site(system):
    """The name of its last text's site, and its model with that text left to be drawn."""
    if len(system.sides) == 1:
        return "x" if isinstance(system, TextSystem) else "y", poutine.uncondition(system.model)
    return "y", lambda batch: system.model(batch.without_target())


def backwards(line):
    if isinstance(line, pyromt.Tree):
        return replace(line, words=line.words[::-1])
    return " ".join(line.split()[::-1])


def assert_same_weights(one, other):
    torch.testing.assert_close(weights_of(one), weights_of(other), rtol=0, atol=0)


@pytest.mark.slow
def test_learns_under_pyros_own_svi(build, corpus):
    system = build(dropout=0.0)
    before, svi = mean_score(system, corpus), notebook_svi(system)
    for _ in range(12):
        for batch in corpus.batches(tokens=512):
            svi.step(batch)
    first, *others = (side[:20] for side in corpus.sides)
    # Other sources for the targets, or a lone text's words backwards.
    spoiled = first[::-1] if others else [*map(backwards, first)]
    spoiled_score = torch.tensor(system.score(spoiled, *others)).mean()
    margin = 1 if hasattr(system, "classify") else 10
    assert mean_score(system, corpus) > max(before / 1.5, spoiled_score + margin)


def test_two_systems_in_one_process_each_train_their_own_weights(build, corpus):
    systems = [build(), build()]
    loops, batch = [notebook_svi(system) for system in systems], next(corpus.batches(256))
    for turn in (0, 1, 0):
        before = [weights_of(system) for system in systems]
        loops[turn].step(batch)
        changed = [
            any(not torch.equal(old[key], new) for key, new in weights_of(system).items())
            for old, system in zip(before, systems, strict=True)
        ]
        assert changed == [turn == 0, turn == 1]


def test_resumes_exactly(name, files, small, usable, tmp_path):
    options = files | usable(small | {"batch_tokens": 512, "warmup": 2, "device": "cpu"})
    whole = pyromt.fit(name, tmp_path / "whole", steps=18, **options)
    parts = pyromt.fit(name, tmp_path / "parts", steps=11, **options)
    pyromt.fit(name, parts, resume=True, steps=18, device="cpu")
    assert_same_weights(*(pyromt.load(run, checkpoint="last") for run in (whole, parts)))


@pytest.mark.slow
def test_starts_from_another_run(name, build, files, tmp_path):
    first = pyromt.save(system := build(dropout=0.25), tmp_path / "first")
    options = files | {"start": first, "steps": 1, "device": "cpu"}
    if "start" in system.unused_options:
        with pytest.raises(pyromt.UserError, match="no use for --start"):
            pyromt.fit(name, tmp_path / "second", **options)
        return
    second = pyromt.load(pyromt.fit(name, tmp_path / "second", learning_rate=1e-9, **options))
    assert getattr(second.settings, "dropout", 0.25) == 0.25
    torch.testing.assert_close(weights_of(second.cpu()), weights_of(system))


def test_saves_and_loads(build, corpus, tmp_path):
    system = build(dropout=0.25)
    notebook_svi(system).step(next(corpus.batches(256)))
    loaded = pyromt.load(pyromt.save(system, tmp_path / "run"), device="cpu")
    assert loaded.settings == system.settings
    assert_same_weights(loaded, system)
    assert mean_score(loaded, corpus) == mean_score(system, corpus)


def test_padding_changes_neither_the_loss_nor_its_gradient(build, corpus, request):
    torch.set_default_dtype(torch.float64)  # for link priors, which have no weights
    request.addfinalizer(lambda: torch.set_default_dtype(torch.float32))
    system, batch = build().double().eval(), next(corpus.batches(512))
    target = None if batch.target is None else F.pad(batch.target, (0, 5))
    source = F.pad(batch.source.transpose(1, -1), (0, 3)).transpose(1, -1)
    padded = replace(batch, source=source, target=target)
    results, drawn = [], prune_subsample_sites(poutine.trace(system.guide).get_trace(batch))
    for each in (batch, padded):
        pyro.set_rng_seed(0)
        guide = system.guide
        if "a" in drawn and not isinstance(drawn.nodes["a"]["fn"], Sparse):
            # Links have a padded shape, so the same seed would draw others.
            links = drawn.nodes["a"]["value"]
            drawn.nodes["a"]["value"] = links if each is batch else F.pad(links, (0, 3, 0, 5))
            guide = poutine.replay(guide, drawn)
        loss = system.elbo().differentiable_loss(system.model, guide, each)
        grads = torch.autograd.grad(loss, list(system.parameters()), materialize_grads=True)
        results.append((loss, grads))
    torch.testing.assert_close(*results)


def test_a_sentence_scores_the_same_alone_and_among_others(build, corpus):
    system, sides = build(), [side[:6] for side in corpus.sides]
    alone = [system.score(*([line] for line in pair))[0] for pair in zip(*sides, strict=True)]
    apart = {"documents": range(6)} if system.reads_documents else {}
    assert alone == pytest.approx(system.score(*sides, **apart), abs=1e-3)


def test_predictive_draws_whole_sentences(build, corpus):
    system, batch = build().eval(), next(corpus.batches(64))
    site, model = last_site(system)
    drawn = Predictive(model, num_samples=3, return_sites=[site])(batch)[site]
    drawn = drawn if hasattr(system, "classify") else drawn.flatten(0, -3)
    assert drawn.shape[:2] == (3, len(batch))
    assert not torch.equal(drawn[0], drawn[1])
    if isinstance(system, TextSystem):
        assert ((drawn == EOS).sum(-1) == 1).all()
        assert torch.equal((drawn == EOS).cumsum(-1).bool() & (drawn != EOS), drawn == PAD)


def test_the_text_is_an_observed_site(build, corpus):
    system, batch = build().eval(), next(corpus.batches(64))
    if hasattr(system, "align") and not isinstance(
        system, TextSystem
    ):  # without a target, an aligner takes the source's length
        batch = replace(batch, target=batch.source)
    (site, unobserved), log_probs = last_site(system), []
    text = batch.target[:, 0] - 1 if hasattr(system, "classify") else batch.last_side
    for model in (system.model, poutine.condition(unobserved, {site: text})):
        pyro.set_rng_seed(0)
        trace = poutine.trace(model).get_trace(batch)
        log_probs.append(trace.log_prob_sum(lambda name, _: name == site))
    assert log_probs[0] == log_probs[1] < 0


def test_diverged_weights_get_a_message_instead_of_results(build, corpus):
    system, sides = build(), [side[:2] for side in corpus.sides]
    for parameter in system.parameters():
        parameter.detach().fill_(torch.nan)
    uses = [("translate", [sides[0]], {}), ("translate", [sides[0]], {"samples": 2})]
    uses += [("evaluate", sides, {})] if isinstance(system, TreeSystem) else []
    uses += [("sample", [], {}), ("codes", sides, {})] if hasattr(system, "sample") else []
    for method, arguments, options in [*uses, ("score", sides, {}), ("align", sides, {})]:
        if hasattr(system, method):
            with pytest.raises(pyromt.UserError, match="diverged"):
                getattr(system, method)(*arguments, **options)
