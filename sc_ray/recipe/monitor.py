"""The function behind `monitor`."""

from collections.abc import Sequence

import pandas as pd

from sc_ray.data.calls import items_of
from sc_ray.data.items import AUDIO_COLUMNS, read_recordings
from sc_ray.data.pairs import relative_to
from sc_ray.data.predictions import Files, listed
from sc_ray.data.scores import CELL, rater_named, read_scores, require_items
from sc_ray.data.tables import column_name, encode_table, is_among, require_columns
from sc_ray.evaluation.versions import RATES, Figure, MonitorSettings, compare_versions
from sc_ray.judges.scoring import Score
from sc_ray.measures.turns import CALL_MEASURES
from sc_ray.recipe.config import load_config
from sc_ray.reports.monitor import Monitoring, WorstCall, render_monitoring
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.folders import Folder
from sc_ray.runtime.storage import Location
from sc_ray.runtime.store import fingerprint


def monitor(
    scores: Files,
    items: Location,
    out: Location,
    *,
    baseline: str | None = None,
    candidate: str | None = None,
    by: str = "system",
    rater: str | None = None,
    config: Location | None = None,
    overrides: Sequence[str] = (),
) -> Monitoring:
    """Compare the versions of an agent, named in the items' column `by`, and write a report in `out`.

    Without a `candidate`, every version but the `baseline` is one.
    """
    settings, folder = load_config(config, overrides).monitor, Folder(out, "monitor")
    folder.check_ours()
    rows = _of_one_rater(read_scores(listed(scores), ["rationale", "flags"], CALL_MEASURES), rater)
    table = read_recordings(items).set_index("item_id", drop=False).rename_axis(None)
    require_items(rows, table, items)
    calls = _calls(table, rows, column_name(by), items)
    versions = calls.version.value_counts().sort_index().to_dict()
    candidates = _candidates(list(versions), baseline, candidate)
    by_item = rows.groupby("item_id")
    given = (
        rows.groupby(CELL).score.mean().unstack().reindex(index=calls.index, columns=rows.dimension.unique())
    )
    rates = pd.DataFrame(dict(zip(RATES, (calls["flags"] != "", by_item.failed.any()), strict=True)))
    measures = by_item[list(CALL_MEASURES)].mean()
    figures = compare_versions(
        calls[["version", "cluster"]],
        {"score": given, "rate": rates, "measure": measures},
        baseline,
        candidates,
        settings,
    )
    watched = calls[calls.version.isin(candidates or versions)]
    worst = _worst(given, watched)[: settings.worst]
    checks = _spot_checks(watched, worst, rates, settings)
    result = Monitoring(
        outcome=_outcome(figures, candidates),
        rater=rows.rater.iloc[0],
        calls=versions,
        baseline=baseline,
        candidates=candidates,
        figures=figures,
        worst=[_described(calls.loc[item_id], by_item.get_group(item_id)) for item_id in worst],
        spot_checks=checks.stratum.value_counts().sort_index().to_dict(),
        notes=[f"{len(table) - len(calls)} calls in {items} have no row in the scores."]
        * (len(table) > len(calls)),
    )
    heard = {item.item_id: item for item in items_of(calls.loc[worst])}
    sheet = checks[["item_id"]].merge(pd.Series(given.columns, name="dimension"), how="cross")
    files = {
        "report.html": render_monitoring(result, heard, folder.path),
        "report.json": result.model_dump_json(indent=2).encode(),
        "spot-check.csv": encode_table(relative_to(checks, folder.path, AUDIO_COLUMNS), ".csv"),
        "spot-check-scores.csv": encode_table(sheet.assign(rater="", score=""), ".csv"),
    }
    folder.save(files, settings.model_dump())
    return result


def _of_one_rater(table: pd.DataFrame, rater: str | None) -> pd.DataFrame:
    if not rater and table.rater.nunique() > 1:
        raise UserError(
            f"The scores are by {', '.join(table.rater.unique()[:12])}. A change of judge would pass for a "
            "change of the agent, so choose one with --rater."
        )
    return table[table.rater == rater_named(table, rater)] if rater else table


def _calls(table: pd.DataFrame, rows: pd.DataFrame, by: str, items: Location) -> pd.DataFrame:
    """The scored ones, in the order of their ids. Those of one group_id are not independent."""
    if by != "system":
        require_columns(table, [by], items)
    calls = table[is_among(table.item_id, rows.item_id)].sort_index()
    versions, groups = (calls.get(name, pd.Series("", calls.index)) for name in (by, "group_id"))
    return calls.assign(
        version=versions.replace("", "unnamed"),
        cluster=("group " + groups).where(groups != "", "item " + calls.item_id),
        flags=rows[rows["flags"] != ""].drop_duplicates("item_id").set_index("item_id")["flags"],
    ).fillna({"flags": ""})


def _candidates(versions: list[str], baseline: str | None, candidate: str | None) -> list[str]:
    known = f"The scored calls are of: {', '.join(versions)}."
    for name in (baseline, candidate):
        if name is not None and name not in versions:
            raise UserError(f"No scored call is of the version {name!r}. {known}")
    if baseline is None:
        if len(versions) > 1 or candidate:
            raise UserError(f"Name the version to compare with in --baseline. {known}")
        return []
    if not (chosen := [name for name in versions if name != baseline and candidate in (None, name)]):
        raise UserError(f"There is no version to compare with {baseline!r}. {known}")
    return chosen


def _outcome(figures: Sequence[Figure], candidates: Sequence[str]) -> str:
    if any(change.finding == "worse" for each in figures for change in each.changes.values()):
        return "regression"
    scores = [each for each in figures if each.kind == "score"]
    if any(all(each.changes[name].finding == "too few calls" for each in scores) for name in candidates):
        return "undecided"
    return "no regression" if candidates else "not compared"


def _worst(scores: pd.DataFrame, watched: pd.DataFrame) -> list[str]:
    """By the mean of standard scores, so that a wider scale counts no more."""
    standing = ((scores - scores.mean()) / scores.std().replace(0, 1).fillna(1)).mean(axis=1)
    return list(standing[watched.index].dropna().sort_values(kind="stable").index)


def _spot_checks(
    calls: pd.DataFrame, worst: list[str], rates: pd.DataFrame, settings: MonitorSettings
) -> pd.DataFrame:
    """An items table. The random ones are drawn first and from all, so that they are a fair sample."""

    def shuffled(ids: Sequence[str] | pd.Index, purpose: str) -> list[str]:
        return sorted(ids, key=lambda item_id: fingerprint(item_id, settings.seed, purpose))

    ids, rates = shuffled(calls.index, "draw"), rates.loc[calls.index]
    reasons = {"random": ids[: settings.random], "worst": worst}
    reasons |= {name: shuffled(rates.index[rates[name]], name)[: settings.flagged] for name in RATES}
    strata = {item_id: reason for reason, chosen in reversed(reasons.items()) for item_id in chosen}
    kept = calls.filter(["item_id", *AUDIO_COLUMNS, "agent_channel", "text", "language", "group_id", "flags"])
    return kept.assign(system=calls.version, stratum=pd.Series(strata, dtype=str)).loc[
        shuffled(list(strata), "order")
    ]


def _described(call: pd.Series, rows: pd.DataFrame) -> WorstCall:
    scores = {
        row["dimension"]: Score(
            score=None if pd.isna(row["score"]) else row["score"], rationale=row["rationale"]
        )
        for row in rows[~rows.failed].drop_duplicates("dimension").to_dict("records")
    }
    return WorstCall(item_id=call.item_id, version=call.version, flags=call["flags"], scores=scores)
