"""The vLLM engine: our audio path in this process, and the language model in a host here or on actors."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import torch

from sc_ray.model.adapter import Adapter
from sc_ray.model.generation import Cursor, Decoding, Draw, Generation, room_for
from sc_ray.model.prompts import Prompt
from sc_ray.model.thinker import Thinker
from sc_ray.model.vllm_host import Request


class Host(Protocol):
    def swap(self, adapter: Adapter) -> None: ...

    def generate(self, requests: Sequence[Request]) -> list[Generation]: ...


class VllmEngine:
    def __init__(self, thinker: Thinker, host: Host) -> None:
        """Of the thinker, only the audio path and the tokenizer are used."""
        self._thinker, self._host = thinker, host

    @torch.no_grad()
    def generate(
        self, prompts: Sequence[Prompt], decoding: Decoding, draws: Sequence[Draw] = ()
    ) -> list[Generation]:
        thinker, end = self._thinker, self._thinker.vocabulary.eos_token
        audio = {prompt: prompt.audio_embeddings(thinker).cpu() for prompt in dict.fromkeys(prompts)}
        requests = [
            Request(
                prompt.system + prompt.ids,
                prompt.audio_places(thinker, len(prompt.system)),
                audio[prompt],
                room_for(thinker, prompt, decoding),
                end,
                draws[number] if draws else None,
            )
            for number, prompt in enumerate(prompts)
        ]
        if decoding.is_form:
            return self._fill_in(requests, Cursor.for_each(thinker, prompts, decoding))
        generations = self._host.generate([replace(item, grammar=decoding.grammar) for item in requests])
        for generation in generations:
            if decoding.grammar and generation.tokens[-1] == end:
                del generation.tokens[-1], generation.alternatives[-1]
        return generations

    def _fill_in(self, requests: list[Request], cursors: list[Cursor]) -> list[Generation]:
        """vLLM would decode fixed text token by token. Here it joins the prompt instead."""
        while rows := [row for row in zip(requests, cursors, strict=True) if not row[1].is_done]:
            steps = self._host.generate([_next_choice(*row) for row in rows])
            for (_, cursor), step in zip(rows, steps, strict=True):
                cursor.choose(step.tokens[0], step.alternatives[0])
        return [cursor.generation for cursor in cursors]


def _next_choice(request: Request, cursor: Cursor) -> Request:
    written, draw = cursor.generation.tokens, request.draw
    return replace(
        request,
        ids=request.ids + written,
        max_tokens=1,
        allowed=cursor.allowed().nonzero()[0].tolist(),
        draw=draw and replace(draw, seed=draw.seed + len(written)),
    )
