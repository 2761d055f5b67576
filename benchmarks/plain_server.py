"""The baseline of `serve`: FastAPI, and stock `generate` for one request at a time."""

import threading
from pathlib import Path
from typing import Annotated

import torch
from fastapi import FastAPI, Form, UploadFile
from llguidance import LLTokenizer

from benchmarks.stock import Processor, Stock, on_device
from sc_ray.data.audio import Clip
from sc_ray.data.pairs import Pair
from sc_ray.judges.instructions import Instructions
from sc_ray.model.generation import Cursor, Decoding
from sc_ray.rubric.reply import parse_reply
from sc_ray.runtime.weights import default_device, judging_dtype

_MOST_TOKENS = 2048


def plain_api(folder: Path, instructions: Instructions) -> FastAPI:
    """It follows our grammar, so that both servers write the same replies."""
    model = Stock.from_pretrained(folder, dtype=judging_dtype(default_device())).to(default_device())
    processor, turn, api = Processor(folder, instructions.system_prompt), threading.Lock(), FastAPI()
    tokenizer, end = processor.tokenizer, processor.tokenizer.eos_token_id
    vocabulary = LLTokenizer(tokenizer.backend_tokenizer.to_str(), n_vocab=model.vocab_size, eos_token=end)

    def reply_to(pair: Pair) -> str:
        inputs = on_device(processor(pair), model)
        start = inputs["input_ids"].shape[1]
        cursor = Cursor(
            vocabulary, Decoding(instructions.grammar(prose=True)).matcher(vocabulary), _MOST_TOKENS
        )
        tokens = cursor.generation.tokens

        def follow(ids: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
            if (written := ids.shape[1] - start) == len(tokens) and not cursor.is_done:
                banned = torch.from_numpy(~cursor.allowed()).to(logits.device)
                cursor.choose(int(logits[0].masked_fill(banned, -torch.inf).argmax()), {})
            only = torch.full_like(logits, -torch.inf)
            only[0, tokens[written] if written < len(tokens) else end] = 0
            return only

        ends = {"max_new_tokens": _MOST_TOKENS, "eos_token_id": end}
        output = model.generate(**inputs, **ends, logits_processor=[follow], do_sample=False)
        return tokenizer.decode(output[0, start:], skip_special_tokens=True)

    @api.post("/v1/compare")
    def compare(
        reference: UploadFile,
        candidate_a: UploadFile,
        candidate_b: UploadFile,
        source_text: Annotated[str, Form()],
        text_a: Annotated[str, Form()],
        text_b: Annotated[str, Form()],
    ) -> dict:
        files = {"reference": reference, "candidate_a": candidate_a, "candidate_b": candidate_b}
        clips = {name: Clip(name, file.file.read()) for name, file in files.items()}
        with turn:
            text = reply_to(Pair("", clips, {"source_text": source_text, "text_a": text_a, "text_b": text_b}))
        reply = parse_reply(instructions.rubric, text)
        verdicts = {n: {"verdict": v, "rationale": reply.evidence[n]} for n, v in reply.verdicts.items()}
        return {"verdicts": verdicts}

    return api
