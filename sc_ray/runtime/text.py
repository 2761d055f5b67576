"""Reading the text files that people write."""

import webencodings

from sc_ray.runtime import storage
from sc_ray.runtime.errors import UserError


def read_text(path: storage.Location) -> str:
    """UTF-8, or the encoding that the file's byte-order mark names."""
    try:
        return webencodings.decode(storage.read(path), "utf-8", errors="strict")[0]
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise UserError(
            f"{path}, line {line}: the text is not UTF-8. Save the file as UTF-8 ('CSV UTF-8' in Excel)."
        ) from error
