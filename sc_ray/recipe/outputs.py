"""Guarding the table that `--out` names."""

from collections.abc import Sequence

from sc_ray.data.tables import KEY, columns_of, table_format
from sc_ray.runtime import storage
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.folders import Folder
from sc_ray.runtime.storage import Location


def check_out(
    out: Location | None, pairs: Location, own_columns: Sequence[str], foreign_columns: Sequence[str] = ()
) -> None:
    """Before any work: a command replaces its own earlier result, and no other file."""
    if out is None:
        return
    table_format(out)
    if not storage.exists(out) or not storage.read(out):
        return
    manifest = Folder(storage.parent(out), "run").manifest()
    if manifest and storage.absolute(out).rpartition("/")[2] in manifest.files:
        raise UserError(f"{out} belongs to a run. Choose another --out.")
    refusal = UserError(f"{out} exists and is not an earlier result of this command. Choose another --out.")
    try:
        columns = columns_of(out, keys=(KEY, "item_id"))
    except UserError as error:
        raise refusal from error
    if (
        not columns & set(own_columns)
        or columns & set(foreign_columns)
        or storage.absolute(out) == storage.absolute(pairs)
    ):
        raise refusal
