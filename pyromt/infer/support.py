"""An exact sum over the few values that a guide can draw (Correia et al. 2020)."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from pyro import poutine
from pyro.distributions import TorchDistribution
from pyro.poutine.messenger import Messenger
from pyro.poutine.runtime import NonlocalExit
from pyro.poutine.util import site_is_subsample
from torch import Tensor

from pyromt.data.batch import Batch
from pyromt.infer.objective import Objective, Term, Traces, Tracing


class SumSupport(Term):
    """Sums the objective over the support of a sparse guide, or over a mixture's components.

    The guide runs up to the site. Then it and the model run on a batch in which each example is
    repeated for each of its values. So the site is in one plate, and every positional argument is a
    tensor or `Batch` with a row for each example. Keyword arguments are left alone.

    With `broadcast`, the values instead lie left of the site's plates, as under enumeration, which
    suits a model whose values share their work. Those must be all the model's plates, and the ELBO
    needs their number as `max_plate_nesting`.

    Put it after terms that add parts, and before constraints. It reports "support.NAME".
    """

    def __init__(self, site: str, broadcast: bool = False) -> None:
        super().__init__()
        self.site, self.broadcast = site, broadcast

    def trace(
        self, run: Tracing, model: Callable, guide: Callable, args: Any, kwargs: Any
    ) -> Traces:
        if self.broadcast:
            spread = _Broadcast(self.site)
            return run(spread(model), spread(guide), args, kwargs)
        repeat = _Repeat(self.site, guide, args, kwargs)
        return run(model, repeat(guide), repeat.arguments(args), kwargs)

    def forward(self, objective: Objective) -> None:
        if site := objective.sites.get(self.site):
            atoms: _Atoms = site.guide
            site.estimator = "exact sum"
            ones = site.scaled(atoms.weights.detach().reciprocal())  # once they are weighted
            objective.add(f"support.{self.site}", ones, 0.0)
            for name, part in objective.parts.items():
                own = objective.sites.get(name.partition(".")[2])
                if own is None or site.plates <= own.plates:
                    objective.parts[name] = atoms.expectation(part, site.scale)


class _Atoms(TorchDistribution):
    """Stands in for a guide's distribution. Its one "draw" is all the values to be summed over."""

    arg_constraints = {}  # noqa: RUF012  # type: ignore
    has_rsample = True

    def __init__(self, guide: Any, values: Tensor, weights: Tensor, log_probs: Tensor) -> None:
        self.guide, self.values, self.weights, self.log_probs = guide, values, weights, log_probs
        super().__init__(guide.batch_shape, guide.event_shape, validate_args=False)

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        return self.values

    def sample(self, sample_shape: Any = ()) -> Tensor:
        return self.guide.sample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return self.log_probs

    def expectation(self, part: Tensor, scale: Any) -> Tensor:
        if part.dim() < self.weights.dim():
            return part
        return (self.weights * part.where(self.weights != 0, 0)).sum(0)


class _Rows(_Atoms):
    rows: Tensor
    """The example that each value is for."""
    dim: int
    examples: int
    scale: Any
    """The site's, before its examples were repeated."""

    def expectation(self, part: Tensor, scale: Any) -> Tensor:
        if part.dim() < -self.dim or part.shape[self.dim] != len(self.rows):
            return part
        weighed = (part * self.weights * (self.scale / scale)).movedim(self.dim, 0)
        total = weighed.new_zeros(self.examples, *weighed.shape[1:])
        return total.index_add(0, self.rows, weighed).movedim(0, self.dim)


class _Broadcast(Messenger):
    """A distribution that has `only(mask)` is told which elements it need not score."""

    def __init__(self, site: str) -> None:
        super().__init__()
        self.site, self.used, self.plates = site, None, set()

    def _pyro_sample(self, msg: Any) -> None:
        plates = {frame.name for frame in msg["cond_indep_stack"]}
        if self.used is None and msg["name"] == self.site:
            msg["fn"] = atoms = _Atoms(msg["fn"], *_atoms_of(msg))
            self.used, self.plates = atoms.weights != 0, plates
            if msg["mask"] is not None:
                self.used = self.used & msg["mask"]
        elif self.plates and self.plates <= plates and hasattr(msg["fn"], "only"):
            msg["fn"] = msg["fn"].only(self.used)


class _Repeat(Messenger):
    """Gives the guide's second run what the first drew, with each example's values repeated."""

    def __init__(self, site: str, guide: Callable, args: Any, kwargs: Any) -> None:
        super().__init__()
        self.site = site
        self.node: Any = None
        stopping = poutine.escape(guide, escape_fn=self._is_site)
        with poutine.trace() as first, suppress(NonlocalExit):
            stopping(*args, **kwargs)
        self.earlier: Any = first.trace.nodes
        if self.node is not None:
            plates = sorted(self.node["cond_indep_stack"], key=lambda plate: plate.size)
            values, weights, log_probs = _atoms_of(self.node)
            if not plates or weights[0].numel() != plates[-1].size:
                raise ValueError(
                    f"Site {site!r} must be in one plate, with no vectorised particles. Otherwise "
                    "give SumSupport broadcast=True."
                )
            self.plate = plates[-1]
            self.rows, slots = weights.flatten(1).T.nonzero(as_tuple=True)
            self.atoms = [self._pick(part, slots) for part in (values, weights, log_probs)]

    def arguments(self, args: Any) -> Any:
        if self.node is None:
            return args
        if not all(isinstance(a, Tensor | Batch) and len(a) == self.plate.size for a in args):
            raise ValueError(
                f"SumSupport repeats examples, so each positional argument must be a tensor with "
                f"the {self.plate.size} rows of plate {self.plate.name!r}. Pass others by keyword."
            )
        return tuple(each[self.rows] for each in args)

    def _is_site(self, msg: Any) -> bool:
        if msg["name"] == self.site:
            self.node = msg
        return self.node is not None

    def _pick(self, part: Tensor, slots: Tensor) -> Tensor:
        dim = len(self.node["fn"].batch_shape) + self.plate.dim
        return part.movedim(1 + dim, 1)[slots, self.rows].movedim(0, dim)

    def _pyro_sample(self, msg: Any) -> None:
        if msg["name"] == self.site and self.node is not None:
            msg["fn"] = atoms = _Rows(msg["fn"], *self.atoms)
            atoms.rows, atoms.dim, atoms.examples = self.rows, self.plate.dim, self.plate.size
            atoms.scale = self.node["scale"]
        elif (drawn := self.earlier.get(msg["name"])) and not site_is_subsample(msg):
            msg["value"] = drawn["value"]
            if self.node is not None and self.plate in drawn["cond_indep_stack"]:
                dim = self.plate.dim - len(msg["fn"].event_shape)
                msg["value"] = drawn["value"].index_select(dim, self.rows)


def _atoms_of(msg: Any) -> tuple[Tensor, Tensor, Tensor]:
    if not hasattr(guide := msg["fn"], "atoms"):
        raise ValueError(
            f"The guide at {msg['name']!r} has no support to sum over. Use Sparsemax, "
            "TopKSparsemax, SparseMAP or GaussianMixture."
        )
    values, weights = guide.atoms()
    return values, weights, guide.log_prob(values).where(weights != 0, torch.zeros_like(weights))
