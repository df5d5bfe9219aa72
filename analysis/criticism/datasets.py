"""Posteriors as the DataTrees that ArviZ reads."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from .inference import CHAINS

Variables = Mapping[str, tuple[tuple[str, ...], Any]]


def inference_data(groups: Mapping[str, Variables], coordinates: Mapping[str, Any]) -> Any:
    """Outside observed_data, values lead with [chains * draws]."""
    datasets = {}
    for group, variables in groups.items():
        if group != "observed_data":
            variables = {
                name: (
                    ("chain", "draw", *dims),
                    np.reshape(np.asarray(values), (CHAINS, -1, *values.shape[1:])),
                )
                for name, (dims, values) in variables.items()
            }
        dataset = xr.Dataset(variables)
        labels = {
            dim: coordinates.get(str(dim), range(size)) for dim, size in dataset.sizes.items()
        }
        datasets[group] = dataset.assign_coords(labels)
    return xr.DataTree.from_dict(datasets)


def convergence(data: Any) -> dict[str, float]:
    """The worst R-hat and bulk effective sample size in a posterior from NUTS."""
    import arviz  # slow to import, and only NUTS needs it

    def over_all(diagnostic: Any) -> np.ndarray:
        return np.concatenate([np.ravel(each) for each in diagnostic(data).data_vars.values()])

    return {
        "r_hat": float(over_all(arviz.rhat).max()),
        "ess": float(over_all(arviz.ess).min()),
        "divergences": int(data["sample_stats"]["diverging"].sum()),
    }
