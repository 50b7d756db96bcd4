"""How to get logits out of a model, whichever of the usual ways its `forward` is written."""

import inspect
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from ..core.models import LanguageModel
from ..support.language import say
from .report import CannotRun

Batch = dict[str, Tensor]  # "ids" and, for an encoder-decoder, "source"


def caller_for(model: nn.Module, has_source: bool) -> "Caller":
    parameters = _parameters(model)
    configs = [getattr(module, "config", None) for module in model.modules()]
    configs = [config for config in configs if hasattr(config, "model_type")]
    if configs and "attention_mask" in parameters:
        return TransformersCaller(model, has_source, configs[0])
    return Caller(model, has_source)


def _parameters(model: nn.Module) -> list[str]:
    try:
        return list(inspect.signature(model.forward).parameters)
    except ValueError:  # TorchScript has no signature
        return []


class Caller:
    """model(ids), or model(source, ids). Its attributes say what is known about the model."""

    def __init__(self, model: nn.Module, has_source: bool):
        self.model, self.parameters = model, _parameters(model)
        self.pad_id: int | None = 0
        self.causal = has_source or isinstance(model, LanguageModel)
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
    """A model from transformers, or one built on it, which must be told where its padding is."""

    def __init__(self, model: nn.Module, has_source: bool, config: object):
        super().__init__(model, has_source)
        name = type(model).__name__
        two_sided = "decoder_input_ids" in self.parameters
        classifier = name.endswith("ForSequenceClassification")
        if has_source and not two_sided:
            raise ValueError(
                f"source= is for an encoder-decoder, but {name} takes no decoder_input_ids."
            )
        if two_sided and not (has_source or classifier or name.endswith("ForQuestionAnswering")):
            raise ValueError(
                f"{name} is an encoder-decoder. Pass the encoder's input as source=, and the "
                "decoder's input as ids."
            )
        self.pad_id = getattr(config, "pad_token_id", None)
        writes = name.endswith(("ForCausalLM", "LMHeadModel"))
        masked = any(getattr(module, "is_causal", False) is True for module in model.modules())
        has_encoder = two_sided or getattr(config, "is_encoder_decoder", False)
        self.causal = has_source or writes or (masked and not has_encoder)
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
        inputs = {self.parameters[0]: ids, "attention_mask": mask}
        if side == "source":
            inputs["decoder_input_ids"] = batch["ids"].long()
            if "decoder_attention_mask" in self.parameters:
                inputs["decoder_attention_mask"] = real["ids"].long()
        if not self.one_row:
            return self._heads(inputs)
        rows = [
            self._heads({name: x[[row]] for name, x in inputs.items()}) for row in range(len(ids))
        ]
        return [torch.cat(head) for head in zip(*rows, strict=True)]

    def _heads(self, inputs: Batch) -> list[object]:
        output = self.model(**inputs)
        if not isinstance(output, Mapping):
            return [_logits_in(output)]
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
