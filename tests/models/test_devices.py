"""One code path serves CPUs and GPUs."""

import warnings

import pyro
import pytest
import torch
from pyro.infer import SVI
from pyro.poutine.util import prune_subsample_sites

import pyromt
from pyromt import Corpus, Documents, Examples, Treebank
from pyromt.infer import FusedAdamW


@pytest.fixture
def batch(corpus, name):
    """With monolingual text, for a system that learns from it."""
    if isinstance(corpus, Documents | Examples):
        return next(corpus.batches(256))
    if isinstance(corpus, Treebank):
        text = [tree.sentence for tree in corpus.trees] if name == "rnng" else None
        return next(Treebank(corpus.trees, text).batches(256))
    sides = dict(zip(("source", "target"), map(Corpus, corpus.sides), strict=False))
    monolingual = sides if pyromt.find(name).learns_from_monolingual else None
    return next(Corpus(*corpus.sides, monolingual=monolingual).encode(corpus.vocabulary).batches())


def svi_for(system):
    return SVI(system.model, system.guide, FusedAdamW(system.parameters(), 1e-3), system.elbo())


def use_everything(system, corpus):
    sides = [side[:4] for side in corpus.sides]
    results = [system.score(*sides), system.align(*sides) if hasattr(system, "align") else None]
    if hasattr(system, "sample"):
        results.append(system.sample(2, seed=0))
    if not hasattr(system, "translate"):
        return [*results, system.evaluate(*sides)]
    return [
        *results,
        system.translate(sides[0], max_pieces=4),
        system.translate(sides[0], samples=2, max_pieces=4, seed=0),
        system.evaluate(*sides, max_pieces=4),
    ]


def test_no_tensor_is_made_on_the_default_device(build, corpus, batch):
    system = build()
    svi = svi_for(system)
    with torch.device("meta"):
        svi.step(batch)
        results = use_everything(system, corpus)
    assert results == use_everything(system, corpus)


@pytest.mark.cuda
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("bfloat16", 5e-2)])
def test_a_gpu_gives_the_cpus_loss_and_gradient(build, batch, precision, tolerance):
    system = build().eval()
    system.precision = "float32"
    latents = prune_subsample_sites(pyro.poutine.trace(system.guide).get_trace(batch))
    fixed = {site: node["value"].detach() for site, node in latents.iter_stochastic_nodes()}

    def loss_and_gradient(device):
        moved = {site: value.to(device) for site, value in fixed.items()}
        model = pyro.poutine.condition(system.to(device).model, moved)
        loss = system.elbo().differentiable_loss(model, lambda _: None, batch.to(device))
        grads = torch.autograd.grad(loss, list(system.parameters()), materialize_grads=True)
        return loss.item(), torch.cat([grad.flatten() for grad in grads]).cpu()

    if hasattr(system.settings, "aggregate_kl"):
        system.settings.aggregate_kl = False
    expected_loss, expected = loss_and_gradient("cpu")
    system.precision = precision
    loss, gradient = loss_and_gradient("cuda")
    assert loss == pytest.approx(expected_loss, rel=tolerance)
    assert (gradient - expected).norm() < tolerance * expected.norm()


@pytest.mark.cuda
def test_a_step_waits_for_the_gpu_once(name, build, batch):
    if name in ("hmm", "ibm1", "crf_parser", "rnng_parser", "rnng"):
        pytest.skip("its kernels, its stacks, or Pyro's enumeration, read from the device")
    system = build().cuda()
    if system.reads_documents or getattr(system.settings, "estimator", "") in ("topk", "sparsemap"):
        pytest.skip("its passages, or its supports, have shapes that depend on the data")
    svi, batch = svi_for(system), batch.to("cuda")
    with pyro.validation_enabled(False), warnings.catch_warnings(record=True) as waits:
        svi.step(batch)  # the first also fills caches
        waits.clear()
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            svi.step(batch)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    places = [f"{w.filename}:{w.lineno}" for w in waits if "called a sync" in str(w.message)]
    assert len(places) == 1, places


@pytest.mark.cuda
def test_a_run_moves_between_gpu_and_cpu(name, files, small, usable, corpus, tmp_path):
    run = pyromt.fit(name, tmp_path / "run", steps=10, device="cuda", **files | usable(small))
    pyromt.fit(name, run, resume=True, steps=12, device="cpu")
    pyromt.fit(name, run, resume=True, steps=14, device="cuda")
    on_gpu, on_cpu = (pyromt.load(run, device=device) for device in ("cuda", "cpu"))
    scores = [use_everything(system, corpus)[0] for system in (on_gpu, on_cpu)]
    assert scores[0] == pytest.approx(scores[1], rel=0.01)
