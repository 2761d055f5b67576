"""A head start for a projector that is still random, as a preset's is.

For each dimension, a linear probe learns the labels' verdicts from the clips' mean encoder states. The
projector then writes each probe's score along a direction of its own, so that the language model has only
to compare them. Axes: F encoder width, W model width.
"""

from collections.abc import Sequence

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from sc_ray.data.pairs import CANDIDATES
from sc_ray.model.ears import Ears
from sc_ray.rubric.reply import parse_reply
from sc_ray.rubric.rubric import Rubric
from sc_ray.training.learner import Learner
from sc_ray.training.lessons import Lesson

_KEPT = 0.3
"""How much of the projector's random weights stays."""
_GAIN = 2.5
"""The size of the scores, in lengths of a text embedding."""


@torch.no_grad()
def align_projector(learner: Learner, ears: Ears, lessons: Sequence[Lesson], rubric: Rubric) -> None:
    model = learner.thinker.model.eval()
    projector = model.audio_tower.proj.modules_to_save.default
    means, moments_FF = {}, torch.zeros(projector.in_features, projector.in_features)
    for clip in dict.fromkeys(lesson.pair.clips[side] for lesson in lessons for side in CANDIDATES):
        states = ears.hear(clip).states().float().cpu()
        means[clip] = states.mean(dim=0)
        moments_FF += states.T @ states / len(states)
    mean_F = torch.stack(list(means.values())).mean(dim=0)
    covariance_FF = moments_FF / len(means) - torch.outer(mean_F, mean_F)
    gaps = torch.stack(
        [torch.sub(*(means[item.pair.clips[side]] for side in CANDIDATES)) for item in lessons]
    )
    verdicts = [parse_reply(rubric, lesson.label).verdicts for lesson in lessons]

    embeddings = model.get_input_embeddings().weight
    length = _GAIN * float(embeddings.norm(dim=1).mean()) / len(rubric.names) ** 0.5
    weight_WF, random = _KEPT * projector.weight.float().cpu(), np.random.default_rng(0)
    for name in rubric.names:
        sides = np.array([verdict[name] for verdict in verdicts])
        if (decisive := gaps[sides != "Tie"]).any():
            probe_F = _probe(decisive, sides[sides != "Tie"] == "A")
            direction_W = torch.from_numpy(random.normal(size=len(weight_WF))).float()
            scale = length / direction_W.norm() / (probe_F @ covariance_FF @ probe_F).sqrt().clamp(min=1e-9)
            weight_WF += scale * torch.outer(direction_W, probe_F)
    learner.optimizer.assign(projector.weight, weight_WF)
    learner.optimizer.assign(projector.bias, embeddings.mean(dim=0).float().cpu() - weight_WF @ mean_F)


def _probe(gaps: Tensor, a_wins: np.ndarray) -> Tensor:
    scaled = (gaps / gaps.square().sum(dim=1).mean().sqrt()).numpy()
    # In both orders, so that there are always two classes.
    fit = LogisticRegression(C=0.5, fit_intercept=False).fit(np.r_[scaled, -scaled], np.r_[a_wins, ~a_wins])
    return torch.from_numpy(fit.coef_[0]).float()
