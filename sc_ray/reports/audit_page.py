"""The audit's report: one file that opens offline."""

from sc_ray.evaluation.audit.audit import Audit
from sc_ray.reports import audit as tables
from sc_ray.reports import audit_words
from sc_ray.reports.templating import render

MARK = "<title>sc-ray audit</title>"
"""By this a later audit knows that it may replace the file."""


def render_audit(audit: Audit) -> bytes:
    return render("audit.html", audit=audit, tables=tables, words=audit_words, mark=MARK)
