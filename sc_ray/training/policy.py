"""The clipped policy loss of DAPO and GRPO, for each token. Axes: R reply tokens."""

from torch import Tensor

from sc_ray.training.settings import RlSettings

_MOST_LOG_RATIO = 20  # Keeps the exponentials finite.


def policy_losses(
    logprobs_R: Tensor, before_R: Tensor, sampled_R: Tensor, advantages_R: Tensor, settings: RlSettings
) -> tuple[Tensor, Tensor]:
    """The losses, and which tokens the clip holds still.

    `before_R` are the trainer's log-probabilities before the step's first update, and `sampled_R` the
    engine's. Their truncated ratio corrects for the replies having been drawn from the engine.
    """
    ratios_R = (logprobs_R - before_R).clamp(max=_MOST_LOG_RATIO).exp()
    gains_R = ratios_R * advantages_R
    clipped_R = ratios_R.clamp(1 - settings.clip_low, 1 + settings.clip_high) * advantages_R
    corrections_R = (before_R - sampled_R).exp().clamp(max=settings.correction_cap)
    return -corrections_R * gains_R.minimum(clipped_R), clipped_R < gains_R


def kl_estimates(logprobs_R: Tensor, reference_R: Tensor) -> Tensor:
    """Of the divergence from the reference, from the sampled tokens alone. None is negative."""
    gaps_R = (reference_R - logprobs_R).clamp(max=_MOST_LOG_RATIO)
    return gaps_R.expm1() - gaps_R
