"""The function behind `export`."""

from pathlib import Path

from sc_ray.judges.saved import read_trained
from sc_ray.runtime import storage
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.storage import Location


def export(judge: Location, out: Location, adapter: bool = False) -> None:
    """Write a trained judge's merged weights, or with `adapter` a PEFT adapter, to a new local folder.

    If the adapter alone would not carry all that was trained, or its base is not on the hub, `out/base` holds
    the model to put it on.
    """
    import torch

    from sc_ray.model.adapter import Adapter
    from sc_ray.model.base import is_on_hub
    from sc_ray.model.export import write_adapter, write_merged

    (card, weights), final = read_trained(judge), storage.absolute(out)
    if storage.is_uri(final) or not storage.is_vacant(final):
        raise UserError(f"{out} must be a new or empty folder on this machine. Choose another --out.")
    *earlier, last = map(Adapter.read, weights.adapters)
    if adapter and not last.for_omni("").weights:
        raise UserError(f"{judge} has no LoRA on its language model. Leave out --adapter.")
    with storage.drafted(Path(final)) as folder:
        if not adapter:
            write_merged(folder, weights.base, [*earlier, last], torch.bfloat16)
        elif is_on_hub(weights.base) and not (earlier or last.audio_path().weights):
            name, _, commit = weights.base.partition("@")
            write_adapter(folder, last.for_omni(name, commit))
        else:
            write_merged(folder / "base", weights.base, [*earlier, last.audio_path()], torch.bfloat16)
            write_adapter(folder, last.for_omni(f"{final}/base"))
        (folder / "sc-ray-card.json").write_text(card.model_dump_json(indent=2))
