"""Reading and writing tables in every format. Cells are read as text; the index is the row's number."""

import csv
import io
import json
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from sc_ray.runtime import storage
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.text import text_pieces

MAX_ROWS = 10_000_000
FORMATS = (".csv", ".tsv", ".xlsx", ".jsonl", ".parquet")
KEY = "pair_id"
BLANKS = ("", "na", "n/a", "#n/a", "nan", "null", "none")
"""What programs write for no value, in lower case. An id may be any of these."""
_HEADER_ROWS = 50
# What a spreadsheet would run. We write an apostrophe before it, and take that off when we read.
_FORMULA = r"'*[=+\-@\t\r]"
_NUMBER = r"[+-]?\d+(?:\.\d*)?(?:[eE][+-]?\d+)?"

Record = dict[str, Any]
RowsOf = Callable[[Record], Iterable[Record]]
"""Flattens a record of a JSON Lines file."""


class TableError(UserError):
    def __init__(self, problems: Sequence[str]) -> None:
        more = [f"...and {len(problems) - 5} more. `sc-ray check` lists them all."] * (len(problems) > 5)
        super().__init__("\n".join([*problems[:5], *more]))


def table_format(path: storage.Location) -> str:
    if storage.suffix(path) not in FORMATS:
        raise UserError(f"{path}: a table's name must end in one of {', '.join(FORMATS)}.")
    return storage.suffix(path)


def column_name(header: str) -> str:
    return re.sub(r"[\s-]+", "_", header.strip().lower())


def _whole(record: Record) -> list[Record]:
    return [record]


def read_table(
    path: storage.Location, rows_of: RowsOf = _whole, keys: Sequence[str] = (KEY,)
) -> pd.DataFrame:
    """A table whose header is the row that names one of the `keys`."""
    return tidied(read_cells(path, rows_of, keys), path)


def columns_of(path: storage.Location, rows_of: RowsOf = _whole, keys: Sequence[str] = (KEY,)) -> set[str]:
    return {column_name(str(name)) for name in read_cells(path, rows_of, keys)}


def read_cells(path: storage.Location, rows_of: RowsOf, keys: Sequence[str]) -> pd.DataFrame:
    """With its headers and cells as the file has them."""
    kind = table_format(path)
    if kind == ".jsonl":
        table = _from_records(path, rows_of)
    elif kind == ".parquet":
        table = _from_parquet(path)
    elif kind == ".xlsx":
        table = _from_workbook(path, keys)
    else:
        table = _from_delimited(path, keys)
    _check_size(path, len(table))
    return table


def tidied(
    table: pd.DataFrame,
    path: storage.Location,
    unpack: Callable[[pd.DataFrame], pd.DataFrame] = lambda table: table,
) -> pd.DataFrame:
    """`unpack` sees the cells before they become text."""
    table = table.set_axis([column_name(str(name)) for name in table.columns], axis="columns")
    table = table.loc[:, table.columns != ""]
    if table.columns.has_duplicates:
        repeated = table.columns[table.columns.duplicated()][0]
        raise UserError(f"{path} has two columns named '{repeated}'. Rename or remove one.")
    table = unpack(table)
    table = pd.DataFrame({name: table[name].astype(str).fillna("").str.strip() for name in table.columns})
    table = table[(table != "").any(axis="columns")]
    if table.empty:
        raise UserError(f"{path} has no rows.")
    return table


def require_columns(table: pd.DataFrame, columns: Collection[str], path: storage.Location) -> None:
    if missing := [column for column in columns if column not in table]:
        raise UserError(
            f"{path} has no column {', '.join(map(repr, missing))}. "
            f"Its columns are: {', '.join(table.columns)}."
        )


def row_problems(path: storage.Location, rows: pd.DataFrame, message: str) -> list[str]:
    """One problem for each row. `message` may name the row's cells, as in `{pair_id}`."""
    cells = rows.to_dict("records")
    return [f"{path}, row {n}: {message.format_map(row)}" for n, row in zip(rows.index, cells, strict=True)]


def blank_problems(path: storage.Location, table: pd.DataFrame, columns: Iterable[str]) -> list[str]:
    return [
        problem
        for name in columns
        for problem in row_problems(path, table[table[name] == ""], f"{name} is blank. Fill it in.")
    ]


def is_among(ids: pd.Series | pd.Index, others: pd.Series | pd.Index) -> np.ndarray:
    """pandas' `isin` loops in Python over text."""
    return pd.Index(others.unique()).get_indexer(ids) >= 0


def has_pair_in(table: pd.DataFrame, other: pd.DataFrame) -> np.ndarray:
    return is_among(table.pair_id, other.pair_id)


def locator(path: storage.Location) -> Callable[[str], str]:
    """From a path in a cell of this table to where it points."""
    folder = storage.parent(path)
    # A full path from Windows means something here if it passes through the table's own folder.
    on_windows = re.compile(rf"(?i)(?:[a-z]:|/)/(?:.*?/)??{re.escape(folder.rpartition('/')[2])}/")
    own = ""

    @cache
    def locate(cell: str) -> str:
        nonlocal own
        slashed = cell.replace("\\", "/")
        start = None if cell.startswith("/") else on_windows.match(slashed)
        # Of two folders with that name, only one can be the table's.
        if start and (own := own or start[0].lower()) == start[0].lower():
            slashed = slashed[start.end() :]
        return cell and storage.join(folder, slashed)

    return locate


def each_value(column: pd.Series, change: Callable[[str], object]) -> pd.Series:
    """For a long column with few distinct values."""
    return column.map({value: change(value) for value in column.unique()})


def has_error(table: pd.DataFrame) -> pd.Series:
    """Which rows a judge failed on."""
    return ~table.get("error", pd.Series("", table.index)).str.lower().isin([*BLANKS, "false", "0"])


def read_records(path: storage.Location) -> Iterable[tuple[int, Record]]:
    """Each line's number and object. Numbers stay as they are written, since ids are text."""
    for number, line in enumerate(_lines(path), 1):
        if line.decode().strip():
            try:
                record = json.loads(line, parse_int=str, parse_float=str, parse_constant=lambda _: None)
            except json.JSONDecodeError as error:
                raise UserError(f"{path}, row {number}: not valid JSON ({error.msg}).") from error
            if not isinstance(record, dict):
                raise UserError(f"{path}, row {number}: each line must be one JSON object.")
            yield number, record


def encode_records(records: Iterable[Record]) -> bytes:
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records).encode()


def encode_table(table: pd.DataFrame, kind: str) -> bytes:
    if kind == ".jsonl":
        return encode_records(table.astype(object).where(table.notna(), None).to_dict("records"))
    buffer = io.BytesIO()
    if kind == ".parquet":
        table.to_parquet(buffer, index=False)
    elif kind == ".xlsx":
        if len(table) >= 2**20:
            raise UserError(f"{len(table):,} rows do not fit an xlsx sheet. Write CSV or Parquet.")
        options = {"strings_to_formulas": False, "strings_to_urls": False}
        table.to_excel(buffer, index=False, engine="xlsxwriter", engine_kwargs={"options": options})
    else:
        inert = table.apply(_inert).set_axis(_inert(pd.Series(table.columns, dtype=str)), axis="columns")
        inert.to_csv(buffer, index=False, sep="\t" if kind == ".tsv" else ",", lineterminator="\r\n")
    return buffer.getvalue()


def write_table(table: pd.DataFrame, path: storage.Location) -> None:
    storage.write(path, encode_table(table, table_format(path)))


def _inert(column: pd.Series) -> pd.Series:
    if not pd.api.types.is_string_dtype(column.dtype):
        return column
    text = column.astype(str)
    return text.mask(text.str.match(_FORMULA) & ~text.str.fullmatch(_NUMBER), "'" + text)


def _check_size(path: storage.Location, rows: int) -> None:
    if rows > MAX_ROWS:
        raise UserError(f"{path} has more than {MAX_ROWS:,} rows, the limit for a table. Split it.")


def _lines(path: storage.Location) -> io.BytesIO:
    """The text as UTF-8 with plain line ends. Reading stops once it is past the limit."""
    pieces, rows, is_quoted = [], 0, False
    for piece in text_pieces(path):
        parts = piece.split('"')
        rows += "".join(parts[is_quoted::2]).count("\n")
        is_quoted ^= len(parts) % 2 == 0
        _check_size(path, rows - _HEADER_ROWS)
        pieces.append(piece.encode())
    return io.BytesIO(b"".join(pieces).replace(b"\r\n", b"\n").replace(b"\r", b"\n"))


def _is_header(cells: Iterable[object], keys: Sequence[str]) -> bool:
    return any(column_name(str(cell)) in keys for cell in cells)


def _no_header(path: storage.Location, keys: Sequence[str]) -> UserError:
    return UserError(f"{path} has no header row with a '{keys[0]}' column. Add one, or rename the id column.")


def _under_header(grid: pd.DataFrame, header_row: int) -> pd.DataFrame:
    table = grid.iloc[1:].set_axis(grid.iloc[0].fillna(""), axis="columns")
    return table.set_axis(range(header_row + 1, header_row + len(grid)))


def _from_delimited(path: storage.Location, keys: Sequence[str]) -> pd.DataFrame:
    lines = _lines(path)
    headers = (
        (number, line, separator)
        for number, line in enumerate(map(bytes.decode, islice(lines, _HEADER_ROWS)), 1)
        for separator in ",;\t|"
        if separator in line and _is_header(next(csv.reader([line[:100_000]], delimiter=separator)), keys)
    )
    if (header := next(headers, None)) is None:
        raise _no_header(path, keys)
    number, line, separator = header
    try:
        grid = pd.read_csv(
            io.BytesIO(b"\n" * (number - 1) + line.encode() + lines.read()),  # Keeps line numbers true.
            sep=separator,
            header=None,
            skiprows=number - 1,
            nrows=MAX_ROWS + 2,
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=separator != "\t",
        )
    except pd.errors.ParserError as error:
        raise UserError(
            f"{path}: {str(error).rpartition('error: ')[2].strip()}. Put double quotes around a cell that "
            f"holds {separator!r} or a quote."
        ) from error
    if separator == "\t":  # Many programs write TSV without quoting, so a quote may be only text.
        swallowing = grid.apply(lambda cells: cells.str.contains("\n") & cells.str.contains("\t")).any(axis=1)
        if swallowing.any():
            raise UserError(
                f"{path}, row {number + swallowing.idxmax()}: a cell opens a quote that runs over rows. "
                "Close the quote, or save the table as CSV."
            )
    return _under_header(
        grid.apply(lambda cells: cells.str.replace(f"^'({_FORMULA})", r"\1", regex=True)), number
    )


def _from_workbook(path: storage.Location, keys: Sequence[str]) -> pd.DataFrame:
    from python_calamine import CalamineError

    try:
        sheets = pd.read_excel(
            io.BytesIO(storage.read(path)), None, header=None, dtype=str, na_filter=False, engine="calamine"
        )
    except CalamineError as error:
        raise UserError(f"{path} is not a readable xlsx workbook: {error}.") from error
    tables = {}
    for name, grid in sheets.items():
        top = enumerate(grid.head(_HEADER_ROWS).values)
        row = next((number for number, cells in top if _is_header(cells, keys)), None)
        if row is not None:
            tables[name] = _under_header(grid.iloc[row:], row + 1)
    if not tables:
        raise _no_header(path, keys)
    if len(tables) > 1:
        raise UserError(f"{path} has tables on the sheets {', '.join(tables)}. Save each in its own file.")
    return tables.popitem()[1]


def _from_parquet(path: storage.Location) -> pd.DataFrame:
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    try:
        file = ParquetFile(io.BytesIO(storage.read(path)))
        _check_size(path, file.metadata.num_rows)
        # Hugging Face datasets hold their audio in such columns. It is not text, and is most of the file.
        fields = [item for item in file.schema_arrow if not str(item.type).startswith("struct<bytes:")]
        cells = file.read([item.name for item in fields])
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{path} is not a readable Parquet file: {error}") from error
    table = cells.to_pandas(ignore_metadata=True, integer_object_nulls=True)
    return table.set_axis(range(1, len(table) + 1))


def _from_records(path: storage.Location, rows_of: RowsOf) -> pd.DataFrame:
    numbers, rows = [], []
    for number, record in read_records(path):
        try:
            flat = list(rows_of(record))
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise UserError(
                f"{path}, row {number}: a nested field is not in the SpeechCritic layout ({error!r})."
            ) from error
        rows += flat
        numbers += [number] * len(flat)
    return pd.DataFrame(rows, index=numbers, dtype=object)
