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
from pyromt.train.run import weights_of


def notebook_svi(system):
    rate = 5e-3 if hasattr(system, "translate") else 5e-2
    return SVI(system.model, system.guide, pyro.optim.Adam({"lr": rate}), system.elbo())


def mean_score(system, corpus):
    return torch.tensor(system.score(*(side[:20] for side in corpus.sides))).mean()


def assert_same_weights(one, other):
    torch.testing.assert_close(weights_of(one), weights_of(other), rtol=0, atol=0)


def test_learns_under_pyros_own_svi(build, corpus):
    system = build(dropout=0.0)
    before, svi = mean_score(system, corpus), notebook_svi(system)
    for _ in range(12):
        for batch in corpus.batches(tokens=512):
            svi.step(batch)
    sources, targets = (side[:20] for side in corpus.sides)
    from_other_sources = torch.tensor(system.score(sources[::-1], targets)).mean()
    assert mean_score(system, corpus) > max(before / 1.5, from_other_sources + 10)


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


def test_saves_and_loads(build, corpus, tmp_path):
    system = build(dropout=0.25)
    notebook_svi(system).step(next(corpus.batches(256)))
    loaded = pyromt.load(pyromt.save(system, tmp_path / "run"), device="cpu")
    assert loaded.settings == system.settings
    assert_same_weights(loaded, system)
    assert mean_score(loaded, corpus) == mean_score(system, corpus)


def test_padding_changes_neither_the_loss_nor_its_gradient(build, corpus):
    system, batch = build().double().eval(), next(corpus.batches(512))
    padded = replace(batch, source=F.pad(batch.source, (0, 3)), target=F.pad(batch.target, (0, 5)))
    results, drawn = [], prune_subsample_sites(poutine.trace(system.guide).get_trace(batch))
    for each in (batch, padded):
        pyro.set_rng_seed(0)
        guide = system.guide
        if "a" in drawn:  # links have a padded shape, so the same seed would draw others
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
    assert alone == pytest.approx(system.score(*sides), abs=1e-3)


def test_predictive_draws_whole_translations(build, corpus):
    system, batch = build().eval(), next(corpus.batches(64))
    drawn = Predictive(system.model, num_samples=3, return_sites=["y"])(batch.without_target())
    drawn = drawn["y"].flatten(0, -3)
    assert drawn.shape[:2] == (3, len(batch))
    assert not torch.equal(drawn[0], drawn[1])
    if hasattr(system, "translate"):
        assert ((drawn == EOS).sum(-1) == 1).all()
        assert torch.equal((drawn == EOS).cumsum(-1).bool() & (drawn != EOS), drawn == PAD)


def test_the_text_is_an_observed_site(build, corpus):
    system, batch = build().eval(), next(corpus.batches(64))
    if not hasattr(system, "translate"):  # without a target, an aligner takes the source's length
        batch = replace(batch, target=batch.source)
    conditioned = poutine.condition(system.model, {"y": batch.target})
    log_probs = []
    for model, argument in ((system.model, batch), (conditioned, batch.without_target())):
        pyro.set_rng_seed(0)
        trace = poutine.trace(model).get_trace(argument)
        log_probs.append(trace.log_prob_sum(lambda name, _: name == "y"))
    assert log_probs[0] == log_probs[1] < 0


def test_diverged_weights_get_a_message_instead_of_results(build, corpus):
    system, sides = build(), [side[:2] for side in corpus.sides]
    for parameter in system.parameters():
        parameter.detach().fill_(torch.nan)
    uses = [("translate", [sides[0]], {}), ("translate", [sides[0]], {"samples": 2})]
    for method, arguments, options in [*uses, ("score", sides, {}), ("align", sides, {})]:
        if hasattr(system, method):
            with pytest.raises(pyromt.UserError, match="diverged"):
                getattr(system, method)(*arguments, **options)
