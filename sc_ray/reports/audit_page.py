"""The audit's report: one file that opens offline."""

from sc_ray.evaluation.audit.audit import Audit
from sc_ray.reports import audit as words
from sc_ray.reports.templating import render

MARK = "sc-ray audit"
"""The page's title, by which a later audit knows that it may replace the file."""


def render_audit(audit: Audit) -> bytes:
    return render("audit.html", audit=audit, words=words, title=MARK)
