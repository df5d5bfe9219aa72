"""Gradients for latent sites that cannot be reparameterised."""

from typing import Literal

import torch
from pyro.distributions.util import scale_and_mask
from torch import Tensor

from pyromt.infer.objective import Objective, Site, Term
from pyromt.settings import check

Baseline = Literal["others", "running", "none"]

_NEW_BATCH_WEIGHT = 0.05


class Entropy(Term):
    """Splits a discrete site's sampled KL into "log_p.NAME" and the guide's entropy.

    That is "entropy.NAME" if the guide can compute it, and otherwise minus "log_q.NAME". A
    `ScoreFunction` after it needs the two sampled parts as its rewards.
    """

    def __init__(self, site: str) -> None:
        super().__init__()
        self.site = site

    def forward(self, objective: Objective) -> None:
        for site in objective.latents(self.site):
            if site.needs_score_function and site.estimator == "sampled KL":
                kl, log_q = f"kl.{site.name}", site.scaled(site.guide.log_prob(site.value)).detach()
                weight, objective.weights[kl] = -objective.weights[kl], 0.0
                objective.add(f"log_p.{site.name}", log_q - objective.parts[kl], weight)
                try:
                    objective.add(f"entropy.{site.name}", site.scaled(site.guide.entropy()), weight)
                    site.estimator = "exact entropy"
                except NotImplementedError:
                    objective.add(f"log_q.{site.name}", log_q, -weight)
                    site.estimator = "sampled entropy"


class ScoreFunction(Term):
    """REINFORCE. Each element of a site's plates is rewarded by its own element of `rewards`.

    Those name the parts that the site affects; absent ones are skipped. So is a reparameterised
    site, whose gradient would otherwise be counted twice. Put it after any constraint on those
    parts. From each reward are taken:

    - with `self_critic`, the reward that the guide's mode would have had;
    - then the `baseline`: the mean of the "others" in the last plate, or a "running" mean.

    `standardise` divides by the running standard deviation, if over 1. It alone adds bias.
    """

    moments: Tensor

    def __init__(
        self,
        site: str,
        *rewards: str,
        baseline: Baseline = "others",
        self_critic: bool = False,
        standardise: bool = False,
    ) -> None:
        super().__init__()
        check("baseline", baseline, Baseline)
        self.site, self.rewards = site, rewards
        self.baseline, self.self_critic, self.standardise = baseline, self_critic, standardise
        # Running means of 1, the reward and its square. The first undoes their start at 0.
        self.running = baseline == "running" or standardise
        self.register_buffer("moments", torch.zeros(3), persistent=self.running)

    def forward(self, objective: Objective) -> None:
        for site in objective.latents(self.site):
            if site.needs_score_function:
                log_q = _log_q(site)
                self._reinforce(objective, site, log_q, self._advantage(objective, site))
                site.needs_score_function = False

    def _reinforce(self, objective: Objective, site: Site, log_q: Tensor, gain: Tensor) -> None:
        objective.add(f"score.{site.name}", gain * (log_q - log_q.detach()))

    def _reward(self, objective: Objective, site: Site) -> Tensor:
        names = [name for name in self.rewards if name in objective.parts]
        if site.estimator == "sampled KL" and f"kl.{site.name}" not in names:
            names.append(f"kl.{site.name}")
        parts, slopes = {name: objective.parts[name] for name in names}, objective.slopes(names)
        with torch.no_grad():
            if self.self_critic:
                mode = site.guide.mode.nan_to_num()  # torch gives NaN for a fair coin
                critic = objective.likelihoods_given({site.name: mode}, names)
                parts |= {name: parts[name] - part for name, part in critic.items()}
            return torch.stack([slopes[name] * part for name, part in parts.items()]).sum(0)

    def _advantage(self, objective: Objective, site: Site) -> Tensor:
        advantage = reward = self._reward(objective, site)
        real = scale_and_mask(torch.ones_like(reward), mask=site.mask)
        if self.baseline == "others":
            count = (real.sum(-1, keepdim=True) - 1).clamp(min=1)
            advantage = reward - (reward.sum(-1, keepdim=True) - reward) / count
        if self.running:
            # Read before this batch is folded in, so that the baseline ignores the sample.
            _, mean, square = self.moments.to(reward) / self.moments[0].clamp(min=1e-30)
            if self.baseline == "running":
                advantage = reward - mean
            if self.standardise:
                advantage = advantage / (square - mean**2).clamp(min=1).sqrt()
            if torch.is_grad_enabled():
                self._fold_in(reward, real)
        return advantage

    def _fold_in(self, reward: Tensor, real: Tensor) -> None:
        sums = torch.stack([(real * reward**power).sum() for power in range(3)])
        latest = (sums / sums[0].clamp(min=1)).to(self.moments.dtype)
        folded = self.moments.to(latest.device).lerp(latest, _NEW_BATCH_WEIGHT)
        self.moments = folded.where(folded.isfinite().all(), self.moments.to(latest.device))


class PPO(ScoreFunction):
    """`ScoreFunction`, then more steps for the guide on the same sample (Schulman et al. 2017).

    With rho = q_new(sample) / q_old(sample), each maximises
    min(rho advantage, clip(rho) advantage) - KL(q_new || prior). `ELBO.revisits` runs them.
    """

    def __init__(
        self, site: str, *rewards: str, extra_steps: int = 2, clip: float = 0.2, **options: object
    ) -> None:
        super().__init__(site, *rewards, **options)  # type: ignore
        self.extra_steps, self.clip = extra_steps, clip
        self._visited: dict[str, tuple[Tensor, Tensor]] = {}

    def revisit(self, objective: Objective) -> None:
        for name, (old_log_q, advantage) in self._visited.items():
            # Capped, since an infinite ratio would leave NaN in the gradient of its clipped twin.
            ratio = (_log_q(objective.sites[name]) - old_log_q).clamp(max=20).exp()
            clipped = ratio.clamp(1 - self.clip, 1 + self.clip)
            objective.add(f"score.{name}", torch.minimum(ratio * advantage, clipped * advantage))

    def _reinforce(self, objective: Objective, site: Site, log_q: Tensor, gain: Tensor) -> None:
        super()._reinforce(objective, site, log_q, gain)
        if torch.is_grad_enabled():
            self._visited[site.name] = (log_q.detach(), gain)


def _log_q(site: Site) -> Tensor:
    return scale_and_mask(site.guide.log_prob(site.value), mask=site.mask)
