import copy

import pytest
from torch import nn

from pyromt.train.average import Average


def clock():
    return nn.Linear(1, 1, bias=False).double()


def run(average, module, steps):
    """The weight is the step, so its average is the checkpoints' mean step."""
    for step in steps:
        module.weight.data.fill_(step)
        average.update(step)
    with average.applied():
        return module.weight.item()


@pytest.mark.parametrize("share", [0.05, 0.1, 0.25, 0.5])
@pytest.mark.parametrize("steps", [2000, 5000])
def test_the_mean_age_is_the_given_share_of_training(share, steps):
    module = clock()
    mean_step = run(Average(module, share), module, range(1, steps + 1))
    assert 1 - mean_step / steps == pytest.approx(share, rel=0.02)


def test_a_half_share_is_the_plain_mean_of_the_checkpoints():
    module = clock()
    assert run(Average(module, 0.5), module, range(1, 36)) == pytest.approx((8 + 16 + 24 + 32) / 4)


@pytest.mark.parametrize(("share", "steps"), [(0.0, 40), (0.1, 3)])
def test_with_no_checkpoint_the_live_weights_stand(share, steps):
    module = clock()
    assert run(Average(module, share), module, range(1, steps + 1)) == steps


def test_the_live_weights_come_back_even_after_an_interrupt():
    module = clock()
    average = Average(module, 0.5)
    run(average, module, range(1, 36))
    with pytest.raises(KeyboardInterrupt), average.applied():
        raise KeyboardInterrupt
    assert module.weight.item() == 35


def test_it_resumes_exactly():
    first, second = clock(), clock()
    average, resumed = Average(first, 0.2), Average(second, 0.2)
    run(average, first, range(1, 30))
    resumed.load_state_dict(copy.deepcopy(average.state_dict()))
    assert run(resumed, second, range(30, 60)) == run(average, first, range(30, 60))
