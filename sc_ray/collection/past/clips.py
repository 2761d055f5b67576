"""Finding the files that results name, by a path, a URL, or a system and a line."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import parse_qs, unquote, urlsplit

from sc_ray.collection.lines import audio_in, endings, name_key
from sc_ray.runtime.storage import Location, is_uri

Name = tuple[str, str, str]
"""A clip's path or URL, its system and its line. Any may be blank."""
_UPLOADED = re.compile(r"^(?:/data/)?upload/\d+/[0-9a-f]{8}-")


def path_in(name: str) -> str:
    """Without a URL's host and signature, and without what Label Studio puts before a file's name."""
    if is_uri(name) or name.startswith("/data/local-files/"):
        url = urlsplit(name)
        name = parse_qs(url.query)["d"][0] if url.path == "/data/local-files/" else unquote(url.path)
    return _UPLOADED.sub("", name)


class ClipIndex:
    def __init__(self, folders: Sequence[Location]) -> None:
        self._files: dict[str, list[str]] = defaultdict(list)
        deeper: dict[str, list[str]] = defaultdict(list)
        for path in dict.fromkeys(path for folder in folders for path in audio_in(folder).audio):
            *parents, stem = (key := name_key(path)).split("/")
            for ending in endings(key):
                self._files[ending].append(path)
            for parent in set(parents[-3:-1]):  # old/wavs/1.wav is also the line 1 of the system old.
                deeper[f"{parent}/{stem}"].append(path)
        self._files = deeper | self._files

    def find_all(self, names: Iterable[Name]) -> tuple[dict[Name, str], dict[Name, str]]:
        """The files, and why the other names have none."""
        matches, problems = {}, {}
        for name in names:
            ending = next((each for each in self._spellings(*name) if each in self._files), None)
            if ending is None:
                problems[name] = "No file has this name."
            elif len(files := self._files[ending]) > 1:
                problems[name] = f"It could be {files[0]} or {files[1]}."
            else:
                matches[name] = ending
        # new/1.wav must not be given old/1.wav because its own file is missing.
        claims: dict[str, dict[tuple[str, str], int]] = defaultdict(dict)
        for name, ending in matches.items():
            claims[self._files[ending][0]][_whose(name)] = len(ending)
        is_bare = {
            name: "/" not in ending and ending == _whose(name)[0].split("/")[-1]
            for name, ending in matches.items()
        }
        has_homes = not all(is_bare.values())
        for name, ending in matches.items():
            rivals, own = claims[path := self._files[ending][0]], _whose(name)
            is_elsewhere = has_homes and is_bare[name] and own[1] and own[1] not in ending
            if is_elsewhere or any(length >= len(ending) for rival, length in rivals.items() if rival != own):
                problems[name] = f"Only {path} fits, and that may be another system's clip."
        return {
            name: self._files[each][0] for name, each in matches.items() if name not in problems
        }, problems

    def _spellings(self, audio: str, system: str, line: str) -> Iterator[str]:
        key = name_key(path_in(audio or line))
        if system and not (audio and "/" in key):
            yield from (
                f"{a}{link}{b}"
                for link in "/_-"
                for a, b in ((system.casefold(), key), (key, system.casefold()))
            )
        if audio:
            yield from endings(key)


def _whose(name: Name) -> tuple[str, str]:
    """What tells two clips apart: the name, and its folder or else its system."""
    key = name_key(path_in(name[0] or name[2]))
    return key, key.split("/")[-2] if name[0] and "/" in key else name[1].casefold()
