import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from pyro import poutine
from torch.testing import assert_close

import pyromt
from pyromt import Batch, Documents
from pyromt.data.contrastive import demo_pronouns
from pyromt.data.encoded import Encoded
from pyromt.data.symbols import BOS, EOS
from pyromt.models.doc_cache import _contents
from pyromt.models.doc_concat import FAR
from pyromt.systems.prediction import words_at
from pyromt.train.run import set_weights, weights_of

SYSTEMS = {
    "2to2": ("doc_concat", {}),
    "2to1": ("doc_concat", {"mode": "2to1"}),
    "multisource": ("doc_multisource", {}),
    "cache": ("doc_cache", {"slots": 9}),
    "star": ("doc_star", {}),
    "global": ("doc_global", {}),
    "topic token": ("doc_topic", {"topics": 4}),
    "topic cache": ("doc_topic", {"topics": 4, "use": "cache", "cached": 5}),
    "latent": ("doc_latent", {"dimensions": 1}),
}
every_system = pytest.mark.parametrize("kind", SYSTEMS)


@pytest.fixture
def make(documents, small):
    def make(kind, **options):
        """Weights are jolted, so that no path is too faint to show a leak."""
        name, own = SYSTEMS[kind]
        settings = small | {"layers": 2, "window": 4} | own | options
        system = pyromt.find(name)(documents.vocabulary, **settings).eval()
        system.study(Documents(*documents.sides, documents.ids).encode(documents.vocabulary))
        for parameter in system.parameters():
            parameter.detach().add_(torch.randn_like(parameter), alpha=0.05)
        system.precision = "float32"
        return system

    return make


@pytest.fixture
def text(documents):
    """Documents of 7, 1 and 3 sentences."""
    return *(side[:11] for side in documents.sides), [*"aaaaaaabccc"]


def changed(lines, place):
    return [*lines[:place], "Das Buch ist neu , sagt der Mann .", *lines[place + 1 :]]


@every_system
def test_nothing_leaks_from_a_later_target_or_from_another_document(make, kind, text):
    system, (sources, targets, ids) = make(kind), text
    scores = np.array(system.score(sources, targets, documents=ids))
    for place in (0, 2, 6, 7, 9):
        moved = abs(system.score(sources, changed(targets, place), documents=ids) - scores) > 1e-3
        may = [n >= place and ids[n] == ids[place] for n in range(11)]
        assert moved[place] and not (moved > may).any()
        if place == 2 and kind not in ("topic cache", "latent"):
            assert moved[3] == system.reads_history
        moved = abs(system.score(changed(sources, place), targets, documents=ids) - scores) > 1e-3
        assert not (moved & [each != ids[place] for each in ids]).any()


@every_system
def test_nothing_leaks_in_a_training_batch(make, kind, documents):
    system, batch = make(kind, window=8), next(documents.batches(300, seed=0))
    context = batch.context

    def word_scores(target):
        words = words_at("y", system.model, batch, lambda prior: prior.mean)
        return words.word_scores(target).log_probs

    row = int(np.flatnonzero((context.places == 1) & (context.later > 0))[0])
    target = batch.target.clone()
    target[row, 2] += 1
    moved = (word_scores(target) - word_scores(batch.target)).abs() > 1e-4
    assert moved[row, 2] and not moved[row, :2].any()
    assert not moved[:row].any() and not moved[row + context.later[row] + 1 :].any()


@every_system
@pytest.mark.parametrize("search", [{"beam": 3}, {"samples": 1, "seed": 0}])
def test_decoding_reproduces_teacher_forced_scores(make, kind, search, text, monkeypatch):
    system, (sources, _, ids) = make(kind), text
    vocabulary, spelled = system.vocabulary, {}
    encode = vocabulary.encode

    def spell(pieces):  # random pieces are not how their text would be encoded
        spelled[line := f"output {len(spelled)}"] = pieces
        return line

    monkeypatch.setattr(vocabulary, "decode", spell)
    monkeypatch.setattr(
        vocabulary, "encode", lambda lines: [spelled.get(x) or encode([x])[0] for x in lines]
    )
    monkeypatch.setattr(vocabulary, "encode_all", lambda x: Encoded.of(vocabulary.encode(x)))
    found = [each[0] for each in system.candidates(sources, documents=ids, max_pieces=6, **search)]
    scores = system.score(sources, [each.text for each in found], samples=1, documents=ids)
    assert scores == pytest.approx([each.log_prob for each in found], abs=2e-3)


@pytest.mark.parametrize("kind", ["2to2", "2to1", "cache", "global"])
def test_a_lone_sentence_gets_the_sentence_models_score(make, kind, text, small):
    system = make(kind)
    plain = pyromt.find("transformer")(system.vocabulary, **small | {"layers": 2})
    if kind == "global":
        system.network.places.detach().zero_()
    set_weights(plain, {name: weights_of(system)[name] for name in weights_of(plain)})
    expected = plain.score(*text[:2])
    assert system.score(*text[:2], documents=range(11)) == pytest.approx(expected, abs=1e-3)


def test_concatenation_is_the_plain_transformer_on_joined_sentences(make, text, monkeypatch):
    system, (sources, targets, _) = make("2to2"), text
    (x0, x1), (y0, y1) = (system.vocabulary.encode(side[:2]) for side in (sources, targets))
    x, y = torch.tensor([[*x0[:-1], BOS, *x1]]), torch.tensor([[*y0[:-1], BOS, *y1]])
    network, scores = system.network, system.score(sources[:2], targets[:2])
    positions = [[*range(FAR, FAR + len(a)), *range(len(b))] for a, b in ((x0, x1), (y0, y1))]
    monkeypatch.setattr(
        network,
        "_embed",
        lambda ids, *_: network.embedding(ids[0], torch.tensor(positions.pop(0)), 512),
    )
    logits = network.decode(network.encode(x), y)[len(y0) :] @ network.embedding.table[EOS:].T
    expected = logits.log_softmax(1)[range(len(y1)), torch.tensor(y1) - EOS].sum().item()
    assert scores[1] == pytest.approx(expected, abs=1e-3)


def test_global_attention_is_the_formula_and_local_states_see_one_sentence(make, documents):
    network = make("global").network
    context = documents.outline.context(np.array([0, 20]), np.array([3, 2]))
    seen = []
    network.global_layer.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    run = network.read(context)
    for row, place in enumerate(context.places):
        ids = context.source.padded(np.array([row]))
        alone = network._encode(ids, network.places[place][None]).rows
        start = run.text.spans.starts[row, 0]
        assert_close(
            network.encoder_norm(seen[0][start : start + len(alone)]), alone, atol=1e-4, rtol=0
        )

    projected, across = torch.randn(run.text.rows, 3 * 32), network.across
    q, k, v = projected.view(-1, 3, 2, 16).unbind(1)
    place, passage = (run.text.by_row(each) for each in (context.places, context.passages))
    r = place[None] - place[:, None] + 3
    logits = (q[:, None] * (k[None] + across.keys[r][:, :, None])).sum(-1) / 4
    weights = logits.masked_fill((passage[None] != passage[:, None])[..., None], -math.inf).softmax(
        1
    )
    expected = (weights[..., None] * (v[None] + across.values[r][:, :, None])).sum(1).flatten(1)
    assert_close(across(run, projected)[0], expected, atol=1e-5, rtol=0)


def test_sentence_attention_is_a_distribution_for_each_sentence(make, text):
    shares = make("global").attention(text[0][:3])
    assert shares.shape == (3, 3) and shares.sum(1) == pytest.approx(1, abs=1e-5)


def test_passages_past_the_window_are_refused_with_a_remedy_that_works(make, documents):
    system, corpus = make("global"), Documents(*(side[:30] for side in documents.sides))
    corpus.encode(documents.vocabulary)
    with pytest.raises(pyromt.UserError, match="Set the corpus's window to 4"):
        system.elbo().loss(system.model, system.guide, next(corpus.batches(10_000, seed=0)))
    corpus.window = 4
    system.elbo().loss(system.model, system.guide, next(corpus.batches(10_000, seed=0)))


@pytest.mark.parametrize("room", [1, 4, 25])
def test_the_cache_holds_what_writing_word_by_word_would(documents, room):
    context = documents.outline.context(np.array([0, 20]), np.array([6, 3]))
    values = np.random.default_rng(0).normal(size=context.target.lengths.sum())
    expected, rows = [], iter(values)
    for sentence, place in enumerate(context.places):
        if place == 0:
            slots = []
        expected.append([value for _, value in slots])
        for word, value in zip(context.target[sentence], rows, strict=False):
            if word != EOS:
                old = [each for known, each in slots if known == word]
                slots = [slot for slot in slots if slot[0] != word]
                slots = [*slots, (word, np.mean([*old, value]))][-room:]
    sizes, slot, row, weight = _contents(context, room)
    assert sizes.tolist() == [*map(len, expected)]
    assert np.bincount(slot, weight * values[row]) == pytest.approx(np.concatenate(expected))


def test_the_topic_cache_is_a_distribution_that_favours_its_words(make, documents):
    system, batch = make("topic cache"), next(documents.batches(200, seed=0))
    output = system.words(batch.source, batch.context).output
    lists, states = output.lists(batch.target), torch.randn(len(batch), 2, 32)
    mixed = replace(output, lists=lambda _: lists).probabilities(states)
    assert_close(mixed.sum(-1), torch.ones(len(batch), 2))
    empty = replace(output, lists=lambda _: 0 * lists).probabilities(states)
    assert_close(empty[..., EOS:], (states @ output.embedding.table[EOS:].T).softmax(-1))
    raised = (mixed > empty).any(1)
    assert raised.any() and not raised.scatter(1, lists, False).any()


def test_lda_finds_the_demos_topics_and_projects_them(small):
    corpus = Documents.demo("train").encode(1000)
    system = pyromt.find("doc_topic")(corpus.vocabulary, topics=8, use="cache", **small)
    sections = corpus.outline.parts(sections=True)[:500]
    system.topics.fit(sections, both_sides=True)
    truth = [s.topic for d in pyromt.data.demo.documents("train") for s in d.sections][:500]
    found = system.topics.of(sections)
    purity = sum(max(map([*np.array(truth)[found == k]].count, {*truth})) for k in range(8)) / 500
    assert purity > 0.45  # one topic for all would get about 0.27


def test_the_elbo_falls_short_of_the_documents_likelihood_by_the_guides_kl(make, text, documents):
    system, (sources, targets, _) = make("latent", min_rate=0, label_smoothing=0), text
    corpus = Documents(sources[:4], targets[:4]).encode(documents.vocabulary)
    outline, [document] = corpus.outline, corpus.outline.parts(sections=False)

    def passage(start, length):
        context = outline.context(np.array([start]), np.array([length]))
        sides = (side.padded(context.own) for side in (context.source, context.target))
        return Batch(*sides, context=context)

    whole, z = passage(0, 4), torch.linspace(-8, 8, 401)[:, None, None]
    with torch.no_grad():
        likelihood = words_at("y", system.model, whole, lambda _: z).log_prob(whole.target).sum(1)
        log_p, log_q = (n([document]).log_prob(z)[:, 0] for n in (system.prior, system.posterior))
    evidence = (log_p + likelihood).logsumexp(0) + math.log(0.04)
    gap = 0.04 * (log_q.exp() * (log_q - (log_p + likelihood - evidence))).sum()
    elbo = pyromt.infer.ELBO(num_particles=2000, vectorize_particles=True, max_plate_nesting=1)
    bound = -sum(elbo.loss(system.model, system.guide, b) for b in (passage(0, 1), passage(1, 3)))
    assert bound == pytest.approx((evidence - gap).item(), abs=0.05)
    scores = system.score(sources[:4], targets[:4], samples=2000)
    assert sum(scores) == pytest.approx(evidence.item(), abs=0.05)


def test_a_sample_of_a_passage_has_its_own_sentences_as_history(make, documents):
    system = make("2to2")
    batch = next(documents.batches(40, seed=0)).without_target()
    histories, arrange = [], system.network.arrange
    system.network.arrange = lambda context: histories.append(context) or arrange(context)
    drawn = poutine.trace(system.model).get_trace(batch).nodes["y"]["value"]
    last = histories[-1]
    row = last.own[0] - 1
    assert last.target[row].tolist() == drawn[row][drawn[row] != 0].tolist()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["2to2", "global"])
def test_it_learns_pronouns_from_the_sentence_before(kind, tmp_path):
    system = pyromt.load(pyromt.fit(SYSTEMS[kind][0], tmp_path / "run"))
    assert system.contrast(demo_pronouns())["accuracy"] > 90
