"""How to get logits out of a model, whichever of the usual ways its `forward` is written."""

import inspect
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from ...language import say
from .report import CannotRun

Batch = dict[str, Tensor]  # "ids" and, for an encoder-decoder, "source"


def caller_for(model: nn.Module, has_source: bool) -> "Caller":
    parameters = inspect.signature(model.forward).parameters
    if "input_ids" in parameters and hasattr(getattr(model, "config", None), "model_type"):
        return TransformersCaller(model, has_source)
    return Caller(model, has_source)


class Caller:
    """model(ids), or model(source, ids). Its attributes say what is known about the model."""

    def __init__(self, model: nn.Module, has_source: bool):
        self.model, self.parameters = model, list(inspect.signature(model.forward).parameters)
        self.pad_id: int | None = 0
        self.causal = has_source
        self.headless = False  # it returns hidden states
        self.shifts_labels = False  # its own loss takes labels that equal the ids
        self.one_row = False  # it takes no more at a time
        self.closing_id: int | None = None  # a token that may stand only at the end of a row
        self.last_only = False  # without targets it scores only the last place, as nanoGPT does

    def __call__(self, batch: Batch, real: Batch) -> list[object]:
        """The logits, then the outputs of any other heads. `real` is False at the padding."""
        ids = batch["ids"]
        if "source" in batch:
            return [_logits_in(self.model(batch["source"], ids))]
        if not self.last_only:
            logits = _logits_in(self.model(ids))
            short = isinstance(logits, Tensor) and logits.shape[:-1] == (len(ids), 1) != ids.shape
            if not (short and self.parameters[1:2] in (["targets"], ["target"], ["labels"], ["y"])):
                return [logits]
            self.last_only, self.causal, self.pad_id = True, True, None
        return [_logits_in(self.model(ids, torch.zeros_like(ids, dtype=torch.long)))]


class TransformersCaller(Caller):
    """A model from the transformers library, which must be told where its padding is."""

    def __init__(self, model: nn.Module, has_source: bool):
        super().__init__(model, has_source)
        name, config = type(model).__name__, model.config
        two_sided = "decoder_input_ids" in self.parameters
        classifier = name.endswith("ForSequenceClassification")
        if has_source and not two_sided:
            raise ValueError(f"source= is for an encoder-decoder, and {name} is not one.")
        if two_sided and not (has_source or classifier or name.endswith("ForQuestionAnswering")):
            raise ValueError(
                f"{name} is an encoder-decoder. Pass the encoder's input as source=, and the "
                "decoder's input as ids."
            )
        self.pad_id = getattr(config, "pad_token_id", None)
        writes = name.endswith(("ForCausalLM", "LMHeadModel"))
        masked = any(getattr(module, "is_causal", False) is True for module in model.modules())
        self.causal = has_source or (not two_sided and (writes or masked))
        self.shifts_labels = writes
        self.one_row = classifier and self.causal and self.pad_id is None
        if classifier and two_sided and not has_source:
            self.closing_id = getattr(config, "eos_token_id", None)

    def __call__(self, batch: Batch, real: Batch) -> list[object]:
        side = "source" if "source" in batch else "ids"
        ids, mask = batch[side].long(), real[side].long()
        if self.closing_id is not None:  # the head reads the row there
            open_rows = (ids != self.closing_id).all(dim=1)
            ids[open_rows, mask.cumsum(dim=1).argmax(dim=1)[open_rows]] = self.closing_id
        inputs = {"input_ids": ids, "attention_mask": mask}
        if side == "source":
            inputs["decoder_input_ids"] = batch["ids"].long()
        parts = torch.arange(len(ids)).split(1 if self.one_row else len(ids))
        results = [self._heads({name: x[rows] for name, x in inputs.items()}) for rows in parts]
        return [torch.cat(head) for head in zip(*results, strict=True)]

    def _heads(self, inputs: Batch) -> list[Tensor]:
        output = self.model(**inputs, return_dict=True)
        if "start_logits" in output:
            return [torch.stack([output["start_logits"], output["end_logits"]], dim=-1)]
        heads = [value for name, value in output.items() if name.endswith("logits")]
        self.headless = not heads
        states = [output.get("last_hidden_state"), output.get("pooler_output")]
        return heads or [state for state in states if state is not None]


def _logits_in(output: object) -> object:
    if isinstance(output, Mapping):
        return output.get("logits", output)
    if isinstance(output, tuple | list) and not hasattr(output, "logits"):  # such as (logits, loss)
        return next((item for item in output if isinstance(item, Tensor) and item.dim()), output)
    return getattr(output, "logits", output)


def checked_logits(output: object, ids: Tensor) -> Tensor:
    if not isinstance(output, Tensor) or not output.is_floating_point():
        got = output.dtype if isinstance(output, Tensor) else type(output).__name__
        raise CannotRun(
            say("The model must return floating-point logits, but returned {got}.", got=got)
        )
    if output.dim() not in (2, 3) or output.shape[:-1] != ids.shape[: output.dim() - 1]:
        raise CannotRun(
            say(
                "For ids of shape {shape} the model returned {got}, which "
                "is neither (batch, classes) nor (batch, length, classes).",
                shape=tuple(ids.shape),
                got=tuple(output.shape),
            )
        )
    return output
