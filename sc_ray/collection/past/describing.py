"""Imported pairs with what is known of their lines."""

import pandas as pd

from sc_ray.collection.lines import COLUMNS, audio_in, described, name_key, read_lines
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.storage import Location

_PAIR = ["pair_id", "candidate_a", "candidate_b", "system_a", "system_b"]


def with_lines(pairs: pd.DataFrame, reference: Location | None, lines: Location | None) -> pd.DataFrame:
    """A clip is looked up by its line's name, or else by its file's. No pair may span two splits."""
    sides = (pairs[[f"candidate_{side}", "line"]].set_axis(["audio", "line"], axis=1) for side in "ab")
    clips = pd.concat(sides).drop_duplicates("audio").set_index("audio").line

    def looked_up(table: pd.DataFrame, source: Location) -> pd.DataFrame:
        by_line, by_file = (
            described(pd.Index(names).map(name_key), table).set_axis(clips.index)
            for names in (clips, clips.index)
        )
        if ((found := by_line.mask(by_line == "", by_file)).line_id == "").all():
            raise UserError(
                f"Nothing in {source} is named as a line of the results, such as {clips.iloc[0]}."
            )
        return found

    known = looked_up(read_lines(lines), lines) if lines else pd.DataFrame("", clips.index, list(COLUMNS))
    if reference:
        known["reference"] = looked_up(audio_in(reference), reference).audio
    a, b = (known.loc[pairs[f"candidate_{side}"], list(COLUMNS)].set_axis(pairs.index) for side in "ab")
    table = pairs[_PAIR].join(a.where(a == b, ""))
    table["reference"] = table.reference.mask(table.reference == "", pairs.reference)
    table["group_id"] = table.group_id.mask(table.group_id == "", pairs.line)
    for name, side in {"text_a": a, "text_b": b}.items():
        table[name] = side.target_text.where(table.target_text == "", "")
    return table.loc[a.split == b.split, (table != "").any()].reset_index(drop=True)
