import torch
import torch.nn.functional as F
from torch.testing import assert_close

from pyromt.guides.gaussian import Gaussian


def test_it_reads_the_mean_of_each_texts_real_states(text):
    heads = Gaussian(width=8, dimensions=3, texts=2).double()
    (x, sources), (y, targets) = text(3, 1, 6), text(2, 5, 1)
    means = [torch.cat([s.mean(0), t.mean(0)]) for s, t in zip(sources, targets, strict=True)]
    hidden = heads.hidden(torch.stack(means)).tanh()
    found = heads(x, y)
    assert found.event_shape == (3,)
    assert_close(found.mean, heads.loc(hidden))
    assert_close(found.stddev, F.softplus(heads.scale(hidden)), rtol=0, atol=2e-4)  # it has a floor


def test_the_standard_prior_is_a_unit_gaussian():
    prior = Gaussian(width=8, dimensions=3).standard()
    assert_close((prior.mean, prior.stddev), (torch.zeros(3), torch.ones(3)))
