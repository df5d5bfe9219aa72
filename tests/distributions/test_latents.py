import pytest
import torch
from pyro.distributions import Normal
from torch.testing import assert_close

from pyromt.distributions import GumbelOneHot
from pyromt.distributions.latents import choose, common_draws, from_code, to_codes
from pyromt.errors import UserError

NUMBERS = torch.tensor([[[1.0, 0.0, -1.0], [0.2, 2.0, 0.5]], [[0.0, 0.1, 1.5], [1.0, 0.0, 0.0]]])


def categoricals(numbers=NUMBERS):
    return GumbelOneHot(numbers, "none").to_event(1)


def gaussian(numbers=NUMBERS):
    return Normal(numbers[:, 0], numbers[:, 1].sigmoid()).to_event(1)


def test_common_draws_have_the_right_moments():
    mean = common_draws(categoricals(), 20_000).mean(0)
    assert_close(mean, NUMBERS.softmax(-1), rtol=0, atol=0.015)
    moments = torch.std_mean(common_draws(gaussian(), 20_000), 0)
    assert_close(moments, (NUMBERS[:, 1].sigmoid(), NUMBERS[:, 0]), rtol=0, atol=0.025)


@pytest.mark.parametrize("family", [categoricals, gaussian])
def test_common_draws_do_not_depend_on_the_rest_of_the_batch(family):
    torch.manual_seed(0)
    together = common_draws(family(), 20)
    torch.manual_seed(0)
    assert_close(common_draws(family(NUMBERS[1:]), 20), together[:, 1:])


def test_each_way_to_choose_a_categorical_value():
    assert_close(choose(categoricals(), "mean"), NUMBERS.softmax(-1))
    assert choose(categoricals(), "mode").argmax(-1).tolist() == [[0, 1], [2, 0]]
    assert choose(categoricals(), "sample").unique().tolist() == [0, 1]
    assert (choose(categoricals(), "soft") > 0).all()


@pytest.mark.parametrize("family", [categoricals, gaussian])
def test_a_code_stands_for_its_sentences_mode(family):
    code = to_codes(family())[1].tolist()
    assert_close(from_code(family(), code), family().mode[[1, 1]])


@pytest.mark.parametrize(
    ("family", "code"),
    [
        (categoricals, [0]),
        (categoricals, [0, 3]),
        (categoricals, [0, 0.5]),
        (gaussian, [0, 0]),
        (gaussian, [0, 0, float("nan")]),
    ],
)
def test_a_code_that_does_not_fit_is_refused(family, code):
    with pytest.raises(UserError, match="--code takes"):
        from_code(family(), code)
