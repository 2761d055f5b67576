"""Judging with verdicts only, against full replies of the paper's length, on the paper-shaped prompts."""

import tempfile
from pathlib import Path

from benchmarks.shapes import REPLY_TOKENS, Shape, Wordy, model_folder, paper_shaped
from benchmarks.timing import print_result, timed
from sc_ray.judges.replies import Replier
from sc_ray.judges.trained import BATCH_PAIRS
from sc_ray.model.batched import BatchedEngine
from sc_ray.model.thinker import load_thinker
from sc_ray.rubric.rubric import paper_rubric
from sc_ray.runtime.weights import default_device, judging_dtype


def verdicts(shape: Shape = "small", pairs: int = BATCH_PAIRS) -> None:
    """From audio files to judgments, with the model loaded, in the precision that a saved judge uses."""
    model, device = model_folder(shape), default_device()
    thinker = load_thinker(str(model), judging_dtype(device), device)
    engine, lengths = BatchedEngine(thinker), []

    class Counting:
        def generate(self, *arguments):
            generations = engine.generate(*arguments)
            lengths.append(sum(len(item.tokens) for item in generations) / len(generations))
            return generations

    with tempfile.TemporaryDirectory() as folder:
        work = paper_shaped(model, pairs, Path(folder))
        instructions = Wordy(rubric=paper_rubric(), system_prompt=work.system, evidence_characters=1)
        replier = Replier(thinker, Counting(), instructions)
        replier.judge(work.pairs[:1], prose=False)
        instructions.evidence_characters = round(
            (REPLY_TOKENS - lengths[0]) / (len(paper_rubric().names) + 1)
        )
        (bare, bare_s), (full, full_s) = (
            timed(lambda prose=prose: replier.judge(work.pairs, prose=prose)) for prose in (False, True)
        )
    if any(judgment.error for judgment in bare + full) or abs(lengths[-1] / REPLY_TOKENS - 1) > 0.05:
        raise SystemExit(
            f"A reply failed, or the full ones have {lengths[-1]:.0f} tokens and not {REPLY_TOKENS}."
        )
    print(
        f"{pairs} pairs. A reply has {lengths[-1]:.0f} tokens in full, and {lengths[-2]:.0f} without prose."
    )
    print_result(bare_s, full_s, "full replies")
