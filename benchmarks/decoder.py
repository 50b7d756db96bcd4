"""SmolLM2-135M writes one answer: transformers against our `generate`, in fp32 and in int8."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import tfm_helpers as tfm

from .table import table, target

QUESTION = "Explain why the sky is blue, and why it turns red at sunset."
NEW_TOKENS = 48


def run(device: torch.device) -> list[str]:
    """Markdown lines. Times are medians of runs that took turns, and include reading the prompt."""
    tokeniser, theirs = tfm.load_decoder()
    ours = tfm.Llama.from_transformers(theirs.to(device))
    small = tfm.quantise_int8(ours)
    chat = [{"role": "user", "content": QUESTION}]
    text = tokeniser.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
    prompt = torch.tensor([tokeniser.encode(text)], device=device)
    options = {"max_new_tokens": NEW_TOKENS, "do_sample": False, "eos_token_id": None}
    written: dict[str, Tensor] = {}

    def write(name: str, model: Any) -> None:
        if model is theirs:
            ids = model.generate(prompt, attention_mask=torch.ones_like(prompt), **options)
        else:
            ids = tfm.generate(model, prompt, NEW_TOKENS)
        written[name] = ids[:, -NEW_TOKENS:]

    models = {"transformers": theirs, "`generate`": ours, "`generate`, int8": small}
    seconds = tfm.median_seconds({name: partial(write, name, m) for name, m in models.items()}, 3)
    (peer, fp32, int8), answer = seconds.values(), written["transformers"]
    same = {name: int((ids == answer).cumprod(dim=1).sum()) for name, ids in written.items()}
    met = peer / fp32 >= 1.25 and same["`generate`"] == NEW_TOKENS
    aim = target("at least 1.25×, with the same tokens", met) if device.type == "cpu" else ""
    aims = ["", aim, ""]
    rows = [
        (name, f"{1000 * time / NEW_TOKENS:.1f}", f"{peer / time:.2f}×", str(same[name]), aim)
        for (name, time), aim in zip(seconds.items(), aims, strict=True)
    ]
    work = f"{NEW_TOKENS} tokens after a prompt of {prompt.size(1)}"
    return [
        *table((work, "ms a token", "Speed", "Tokens before one differs", "Target"), rows),
        "",
        f"int8 writes {fp32 / int8:.2f}× as fast as our fp32.",
        "",
        *_drift(ours, small, prompt, answer),
    ]


@torch.no_grad()
def _drift(exact: nn.Module, small: nn.Module, prompt: Tensor, answer: Tensor) -> list[str]:
    """Both models read the same answer, so that one changed token does not change all the rest."""
    pieces, cache = [prompt, *answer[:, :-1].split(1, dim=1)], tfm.KeyValueCache()
    whole = torch.cat(pieces, dim=1)
    expected = exact(whole)[0, -NEW_TOKENS:].log_softmax(dim=-1)
    ways = {
        "A token at a time": torch.cat([small(x, cache=cache)[0, -1:] for x in pieces]),
        "All at once": small(whole)[0, -NEW_TOKENS:],
    }
    rows = []
    for name, logits in ways.items():
        agreed = int((logits.argmax(dim=-1) == expected.argmax(dim=-1)).sum())
        moved = F.kl_div(logits.log_softmax(-1), expected, reduction="batchmean", log_target=True)
        rows.append((name, f"{agreed} of {NEW_TOKENS}", f"{moved:.3f}"))
    return table(("int8 reads that answer", "Same likeliest token", "KL from fp32, nats"), rows)
