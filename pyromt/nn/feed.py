"""The ways in which a sentence's latent variable can reach a network."""

from typing import Literal, NamedTuple

from torch import Tensor, nn

Entry = Literal["output", "state", "inputs"]


class Fed(NamedTuple):
    """What z gives a network. Each is [..., B, D], or None."""

    state: Tensor | None = None
    """The first state of its recurrent layers."""
    inputs: Tensor | None = None
    """Added to every word vector that it reads."""
    shift: Tensor | None = None
    """Added to every state that it predicts a word from."""


UNFED = Fed()


class Feed(nn.Module):
    """ "output" leaves the network itself alone, so all draws of z can share one run of it.

    "state" sets the first state, and "inputs" also reaches every step. A network that has no
    state takes z at its inputs in both cases.
    """

    def __init__(self, entry: Entry, dimensions: int, width: int, recurrent: bool = True) -> None:
        super().__init__()
        inside = entry != "output"
        used = {
            "state": inside and recurrent,
            "inputs": entry == "inputs" or (inside and not recurrent),
            "shift": not inside,
        }
        self.maps = nn.ModuleDict({way: nn.Linear(dimensions, width) for way in used if used[way]})
        for name, parameter in self.maps.named_parameters():
            if not name.startswith("state"):
                parameter.detach().mul_(0.1)  # or the prior's noise drowns the words at first

    def forward(self, z: Tensor) -> Fed:
        fed = Fed(**{way: linear(z) for way, linear in self.maps.items()})
        return fed if fed.state is None else fed._replace(state=fed.state.tanh())
