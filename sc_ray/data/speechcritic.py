"""The JSON Lines layouts of the SpeechCritic authors, as rows of our tables.

A training record has `audios`, `transcripts`, `labels` and `rationale`. A calibration record has
`human_votes` or `human_labels`, and `metric_values` or `metric_gaps`. Flat records pass through.
"""

from sc_ray.data.tables import Record, read_records
from sc_ray.rubric.rubric import OVERALL, paper_rubric
from sc_ray.runtime import storage

_TRANSCRIPTS = {"source": "source_text", "target": "target_text"}
_VERDICT_FIELDS = ("labels", "human_votes", "human_labels")
_NESTED = ("audios", "transcripts", "metric_values", "metric_gaps", "dimension_names", *_VERDICT_FIELDS)


def pair_rows(record: Record) -> list[Record]:
    row = {key: value for key, value in record.items() if key not in _NESTED}
    row |= record.get("audios") or {}
    row |= {_TRANSCRIPTS.get(key, key): text for key, text in (record.get("transcripts") or {}).items()}
    for field in ("metric_gaps", "metric_values"):
        for code, metrics in (record.get(field) or {}).items():
            for metric, value in metrics.items():
                sides = value if field == "metric_values" else {"A": value, "B": "0"}
                name = f"metric_{_dimension(record, code)}.{metric}"
                row |= {f"{name}_{side.lower()}": number for side, number in (sides or {}).items()}
    return [row]


def vote_rows(record: Record) -> list[Record]:
    """Counts of votes become numbered raters, and a single label becomes the vote of one."""
    if not any(field in record for field in _VERDICT_FIELDS):
        return [] if any(field in record for field in _NESTED) else [record]
    labels = record.get("labels") or {}
    single = {**labels.get("dims", {}), OVERALL: labels.get(OVERALL), **(record.get("human_labels") or {})}
    verdicts = {code: [verdict] for code, verdict in single.items() if verdict}
    for code, counts in (record.get("human_votes") or {}).items():
        verdicts[code] = [verdict for verdict, count in counts.items() for _ in range(int(count))]
    return [
        {
            "pair_id": record["pair_id"],
            "rater": f"r{n}",
            "dimension": _dimension(record, code),
            "verdict": vote,
        }
        for code, votes in verdicts.items()
        for n, vote in enumerate(votes, 1)
    ]


def has_votes(path: storage.Location) -> bool:
    """Whether a pairs table is a votes table too."""
    records = read_records(path) if storage.suffix(path) == ".jsonl" else ()
    return any(record.get(field) for _, record in records for field in _VERDICT_FIELDS)


def dimension_names(record: Record) -> dict[str, str]:
    """What D1, D2... stand for: the paper's dimensions, unless the record says otherwise."""
    if "dimension_names" in record:
        return record["dimension_names"]
    return {code: dimension.name for code, dimension in paper_rubric().codes.items()}


def _dimension(record: Record, code: str) -> str:
    return dimension_names(record).get(code.upper(), code)
