"""A clip's system and line, where only its path tells them."""

import posixpath
import re
from collections.abc import Sequence

from sc_ray.collection.lines import name_key
from sc_ray.runtime.errors import UserError


def told_by_paths(
    files: Sequence[str], systems: Sequence[str], pattern: re.Pattern[str] | None
) -> list[tuple[str, str]]:
    """Each file's system and line. `systems` has those that are known, and blanks.

    The system is the first folder in which the paths differ, and the line is the rest.
    """
    paths = [posixpath.splitext(file)[0] for file in files]
    if pattern:
        common = posixpath.dirname(posixpath.commonprefix(paths))
        return [_matched(pattern, path.removeprefix(f"{common}/")) for path in paths]
    parts = [path.split("/") for path in paths]
    constant = {
        at
        for at, names in enumerate(zip(*(each[:-1] for each in parts), strict=False))
        if len(set(names)) == 1
    }
    own = [[name for at, name in enumerate(each) if at not in constant] for each in parts]
    if not all(systems) and _may_be_by_line(own):
        raise UserError(
            f"In {'/'.join(own[0])}, is the folder the line or the system? Say so, as in "
            "--set 'imports.pattern=(?P<line>.+)/(?P<system>.+)'."
        )
    told = []
    for names, path, system in zip(own, parts, systems, strict=True):
        # As in old/1.wav, 1/old.wav, old_1.wav and 1-old.wav.
        named = re.escape(system := system.casefold())
        rest = re.sub(rf"(^|/){named}[/_-]|[/_-]{named}$", r"\1", whole := name_key("/".join(names)), count=1)
        if system and rest != whole:
            told.append((system, rest))
        else:
            told.append((names[0], "/".join(names[1:])) if len(names) > 1 else (path[-2], names[0]))
    return told


def _may_be_by_line(paths: list[list[str]]) -> bool:
    """Many numbered folders that hold a few files with no number, as in 017/old.wav."""
    if not paths or any(len(each) != 2 for each in paths):
        return False
    folders, names = (
        [any(map(str.isdigit, name)) for name in set(each)] for each in zip(*paths, strict=True)
    )
    return all(folders) and not any(names) and len(folders) > len(names) > 1


def _matched(pattern: re.Pattern[str], path: str) -> tuple[str, str]:
    if not (match := pattern.search(path)):
        raise UserError(f"imports.pattern does not match {path}.")
    return match["system"] or "", match["line"] or ""
