"""From figures to a verdict. Each check is decided by an interval, never by the figure alone."""

from typing import Literal

from pydantic import BaseModel

from sc_ray.evaluation.audit.figures import Figures
from sc_ray.evaluation.audit.settings import AuditSettings
from sc_ray.evaluation.bootstrap import Interval

Outcome = Literal["pass", "fail", "undecided", "waived"]
Verdict = Literal["substitute", "extra rater", "not fit", "not enough evidence"]
_CLAIMS = {
    "ranking": "rank recordings as people do",
    "within_one": "stay within one point often enough",
    "beats_constant": "beat the best constant answer",
    "closeness": "come as close as a held-out listener",
}


class Decision(BaseModel):
    verdict: Verdict
    reason: str
    checks: dict[str, Outcome]


def above(interval: Interval | None, threshold: float) -> Outcome:
    if interval is None:
        return "undecided"
    return "pass" if interval[0] > threshold else "fail" if interval[1] <= threshold else "undecided"


def at_most(interval: Interval | None, threshold: float) -> Outcome:
    opposite: dict[Outcome, Outcome] = {"pass": "fail", "fail": "pass"}
    return opposite.get(above(interval, threshold), "undecided")


def decide(figures: Figures, settings: AuditSettings) -> Decision:
    interval, listener = figures.intervals.get, figures.listener_within_one
    is_too_strict = listener is not None and listener < settings.within_one
    checks: dict[str, Outcome] = {
        "people_agree": above(interval("human_human_rho"), settings.people_rho),
        "ranking": at_most(interval("rho_gap"), settings.rho_gap),
        "within_one": above(interval("within_one"), settings.within_one),
        "beats_constant": above(interval("gain_on_constant"), 0),
        "closeness": at_most(interval("excess_error"), 0),
        "helps_panel": above(interval("reliability_gain"), 0),
    }
    if is_too_strict and checks["within_one"] != "pass":
        checks["within_one"] = "waived"
    verdict, reason = _verdict(figures, checks, settings)
    return Decision(verdict=verdict, reason=reason, checks=checks)


def _verdict(figures: Figures, checks: dict[str, Outcome], settings: AuditSettings) -> tuple[Verdict, str]:
    if lack := _lack(figures, checks, settings):
        return "not enough evidence", lack
    if figures.judge_human_rho is None:
        return "not fit", f"It ranks nothing: {figures.undefined['judge_human_rho']}."
    failed, unsure = (
        ", or ".join(claim for name, claim in _CLAIMS.items() if checks[name] == outcome)
        for outcome in ("fail", "undecided")
    )
    extra = {checks["beats_constant"], checks["helps_panel"]}
    if not failed and not unsure:
        return "substitute", "It ranks and scores recordings about as well as one of the people."
    if not failed:
        helps = " It does make the panel more reliable." * (extra == {"pass"})
        return "not enough evidence", f"It may or may not {unsure}.{helps}"
    if extra == {"pass"}:
        return "extra rater", f"It does not {failed}, but it makes the panel more reliable."
    if "fail" in extra:
        level = " Its ranking is good, so correct its level." * (checks["ranking"] == "pass")
        return "not fit", f"It does not {failed}.{level}"
    return (
        "not enough evidence",
        f"It is no substitute: it does not {failed}. It may or may not serve as an extra rater.",
    )


def _lack(figures: Figures, checks: dict[str, Outcome], settings: AuditSettings) -> str:
    """Why these scores cannot decide."""
    if figures.recordings < settings.least_recordings:
        return f"A verdict needs {settings.least_recordings} recordings, and there are {figures.recordings}."
    if figures.answered < settings.answered:
        return f"The judge scored only {figures.answered:.0%} of the recordings."
    if figures.human_human_rho is None:
        return f"The people's agreement is undefined: {figures.undefined['human_human_rho']}."
    if figures.shared_recordings < settings.least_recordings:
        # On few recordings rho comes out too low, which would flatter the judge.
        return (
            f"A verdict needs people who share {settings.least_recordings} recordings, "
            f"and these share about {figures.shared_recordings:.0f}."
        )
    if checks["people_agree"] != "pass":
        cause = " Nearly all their scores are the top one." * figures.has_ceiling
        return (
            f"The people are not shown to agree with each other (rho {figures.human_human_rho:.2f}).{cause}"
        )
    return ""
