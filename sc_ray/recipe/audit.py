"""The function behind `audit`."""

from collections.abc import Sequence

import pandas as pd

from sc_ray.data.items import read_items
from sc_ray.data.predictions import Files, listed
from sc_ray.data.scores import CELL, Scorer, people_in, rater_named, read_scores, require_items
from sc_ray.data.tables import column_name, is_among, require_columns
from sc_ray.evaluation.audit.audit import Audit, audit_scores
from sc_ray.recipe.config import load_config
from sc_ray.reports.audit_page import MARK, render_audit
from sc_ray.runtime import storage
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.storage import Location


def audit(
    scores: Files,
    rater: str,
    items: Location | None = None,
    *,
    against: Location | None = None,
    by: str | Sequence[str] = (),
    out: Location | None = None,
    config: Location | None = None,
    overrides: Sequence[str] = (),
) -> Audit:
    """Can the judge named `rater` in the scores replace one of the people there?

    `against` is the judge that it would take over from: a rater's name, or a file of its scores. `by` names
    columns of the items, whose strata are also audited. `out` is an HTML file for the report.
    """
    settings = load_config(config, overrides).audit
    _check_out(out)
    table = read_scores(listed(scores))
    judge = Scorer.of(table, rater_named(table, rater))
    old = _old_judge(table, judge, against) if against else None
    people = people_in(table[table.rater != old.name] if old else table, judge.name, settings.people)
    if people.empty:
        raise UserError(
            f"No person's scores are beside those of {judge.name!r}. "
            "Add their table, or name them in audit.people."
        )
    if unknown := sorted({*settings.scales, *settings.judge_scales} - set(table.dimension.unique())):
        raise UserError(
            f"A scale is set for {unknown[0]!r}, but nobody scores that dimension. Check its name."
        )
    columns = [column_name(name) for name in ([by] if isinstance(by, str) else by)]
    described = _described(table, items, columns, column_name(settings.resample_by))
    result = audit_scores(judge, people, described, old, columns, settings)
    if not (result.dimensions or result.degraded):
        first = judge.scores.iloc[0]
        raise UserError(
            f"No score by {judge.name!r} ({first.file}, row {first.row} has {first.item_id!r} on "
            f"{first.dimension!r}) has a person's beside it. Check that they name items and dimensions alike."
        )
    result.notes += _left_out(table, judge, people, result, described)
    if out:
        storage.write(out, render_audit(result))
    return result


def _check_out(out: Location | None) -> None:
    if out and storage.suffix(out) != ".html":
        raise UserError(f"{out}: the report's name must end in .html.")
    if out and storage.exists(out) and (held := storage.read(out)) and MARK.encode() not in held:
        raise UserError(f"{out} exists and is not an earlier audit. Choose another --out.")


def _old_judge(table: pd.DataFrame, judge: Scorer, against: Location) -> Scorer:
    if (table.rater == str(against)).any() or not storage.exists(against):
        if (name := rater_named(table, str(against))) == judge.name:
            raise UserError(f"--against names {name!r}, the judge itself. Give the old judge's name or file.")
        return Scorer.of(table, name)
    if storage.absolute(against) in map(storage.absolute, table.file.unique()):
        raise UserError(f"{against} is both among the scores and --against. Give it once.")
    other = read_scores([against])
    return Scorer.of(
        other, other.rater.iloc[0] if other.rater.nunique() == 1 else rater_named(other, judge.name)
    )


def _described(table: pd.DataFrame, items: Location | None, by: list[str], resample_by: str) -> pd.DataFrame:
    """Every scored item, in the order of their ids so that the order of rows does not move an interval."""
    firsts = table.sort_values(["item_id", "config"]).drop_duplicates("item_id", keep="last")
    described = pd.DataFrame({"item_id": firsts.item_id, "defect": "", "source_id": ""})
    if (firsts.config != "").any():
        described = described.assign(config=firsts.config, stratum=firsts.config)
    if items:
        require_items(firsts, given := read_items(items), items)
        given = given.set_index("item_id")
        described = described.drop(columns=given.columns, errors="ignore").join(given, on="item_id")
        require_columns(described, [*by, resample_by], items)
    elif missing_columns := sorted({*by, resample_by} - set(described.columns)):
        raise UserError(f"The column {missing_columns[0]!r} would be in the items table. Give --items.")
    described = described.set_index(described.item_id.rename(None))
    # A degraded copy is drawn with its source.
    keys = described[resample_by].mask(described[resample_by] == "", described.item_id)
    source = described.source_id.mask(described.source_id == "", described.item_id)
    return described.assign(cluster=source.map(keys).fillna(source))


def _left_out(
    table: pd.DataFrame, judge: Scorer, people: pd.DataFrame, result: Audit, items: pd.DataFrame
) -> list[str]:
    notes = []
    if others := sorted(set(table.rater.unique()) - {judge.name, result.old_rater, *result.people}):
        notes.append(f"Not counted as people: {', '.join(others)}. audit.people sets who is.")
    if alone := sorted(set(table.dimension.unique()) - {*result.dimensions, *result.degraded}):
        notes.append(
            f"Not audited, since the judge and the people scored no recording in common: {', '.join(alone)}."
        )
    cells = people[CELL].drop_duplicates().merge(judge.scores[CELL], how="outer", indicator="side")
    sides = cells[~cells.dimension.isin(alone)].groupby("side", observed=False).item_id.nunique()
    for side, who in {"left_only": "people", "right_only": "the judge"}.items():
        if sides[side]:
            notes.append(f"Left out: {sides[side]} recordings that, on some dimension, only {who} scored.")
    copies = items[items.defect != ""]
    if orphans := int((~is_among(copies.source_id, items.index)).sum()):
        notes.append(f"{orphans} degraded recordings have no scored source_id, and are not in the recall.")
    return notes
