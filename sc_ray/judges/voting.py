"""Self-consistency: several sampled replies vote, and their shares are the probabilities."""

from collections.abc import Sequence

from sc_ray.judges.judge import Judgment, Verdict
from sc_ray.rubric.rubric import CHOICES, OVERALL, Choice


def vote(replies: Sequence[Judgment]) -> Judgment:
    """A reply with an error has no vote. If half of them or more have one, so does the result."""
    valid = [reply for reply in replies if not reply.error]
    if 2 * len(valid) <= len(replies):
        return next(reply for reply in replies if reply.error)
    verdicts = {
        name: _plurality(name, [reply.verdicts[name] for reply in valid]) for name in valid[0].verdicts
    }
    return Judgment(verdicts=verdicts, summary=valid[0].summary)


def _plurality(dimension: str, cast: list[Verdict]) -> Verdict:
    shares = {choice: sum(item.verdict == choice for item in cast) / len(cast) for choice in CHOICES}
    leaders = [choice for choice, share in shares.items() if share == max(shares.values())]
    is_draw = len(leaders) > 1
    choice: Choice = "Tie" if is_draw and dimension != OVERALL else leaders[0]
    return Verdict(
        verdict=choice,
        p_a=shares["A"],
        p_tie=shares["Tie"],
        p_b=shares["B"],
        rationale="The sampled replies are evenly split."
        if is_draw
        else next(item.rationale for item in cast if item.verdict == choice),
        undecided=is_draw,
    )
