"""A test's design, and what tells one test from another."""

from collections.abc import Sequence

from sc_ray.collection.listening.form import Form, Kind
from sc_ray.collection.listening.ledger import Design, new_token
from sc_ray.collection.listening.tasks import Task
from sc_ray.data.pairs import contents_of
from sc_ray.runtime.store import fingerprint


def design_of(
    kind: Kind, tasks: list[Task], forms: dict[str, Form], judges: Sequence[str], seed: int
) -> Design:
    """Its `source` follows the audio's content and what the answers can be. Its wording may change."""
    files = [file for task in tasks for sound in task.sounds for file in sound.files]
    contents = list(map(contents_of(files).get, files))
    asked = [task.model_dump(exclude={"sounds": {"__all__": {"files"}}}) for task in tasks]
    source = fingerprint(
        asked, contents, {name: sorted(each) for name, each in next(iter(forms.values())).allowed.items()}
    )
    return Design(
        kind=kind,
        forms=forms,
        tasks=tasks,
        judges=list(judges),
        seed=seed,
        source=source,
        organiser=new_token(),
    )
