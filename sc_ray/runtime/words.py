"""Small pieces of messages."""

from collections.abc import Sequence


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def first_few(names: Sequence[object], most: int) -> str:
    return ", ".join([*map(str, names[:most]), *["..."] * (len(names) > most)])
