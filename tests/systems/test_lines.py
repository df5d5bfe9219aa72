import pytest
import torch

from pyromt.models.micvae import MICVAE


@pytest.fixture
def threads():
    usual = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(usual)


@pytest.mark.parametrize("options", [{"beam": 20}, {"samples": 24, "seed": 3}], ids=str)
def test_batches_decoded_side_by_side_give_one_threads_results(corpus, small, threads, options):
    system, results = MICVAE(corpus.vocabulary, **small).double(), []
    for count in (1, 3):
        threads(count)
        results.append(system.translate(corpus.sides[0][:130], max_pieces=4, **options))
        assert torch.get_num_threads() == count
    assert results[0] == results[1]


def test_samples_past_one_batch_are_not_repeats(corpus, small):
    system = MICVAE(corpus.vocabulary, **small)
    samples = system.translate(corpus.sides[0][:1], samples=2000, min_pieces=8, max_pieces=8)
    assert len(samples) == 2000
    assert len(set(samples)) > 1900
