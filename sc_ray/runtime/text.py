"""Reading the text files that people write."""

from collections.abc import Iterator

import webencodings

from sc_ray.runtime import storage
from sc_ray.runtime.errors import UserError


def read_text(path: storage.Location) -> str:
    return "".join(text_pieces(path))


def text_pieces(path: storage.Location) -> Iterator[str]:
    """UTF-8, or the encoding that the file's byte-order mark names."""
    lines = 0
    try:
        with storage.opened(path) as file:
            for piece in webencodings.iter_decode(iter(lambda: file.read(2**22), b""), "utf-8", "strict")[0]:
                lines += piece.count("\n")
                yield piece
    except UnicodeDecodeError as error:
        line = lines + error.object[: error.start].count(b"\n") + 1
        raise UserError(
            f"{path}, line {line}: the text is not UTF-8. Save the file as UTF-8 ('CSV UTF-8' in Excel)."
        ) from error
