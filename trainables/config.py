"""Every setting of one trial. Each field is a key that a space or `--set` can fix or sweep."""

import math
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, field_validator

from trainables.contrastive import CONTRASTIVE_TERMS
from trainables.errors import unknown_name
from trainables.prompts import PROMPTS
from trainables.template import parse_template

Word = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]

# What still decides the result when nothing trains.
_ZERO_SHOT_KEYS = {"prompt", "template", "label_words", "max_length", "metric", "max_steps"}


class TrialConfig(BaseModel):
    """The ledger hashes only values that differ from these defaults: changing one needs a new ENGINE."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    prompt: str = "discrete"
    """The kind of prompt."""
    template: str
    """Where the text, the mask and the prompt's words stand."""
    label_words: tuple[Word, ...] = Field(min_length=2)
    """The word that stands for each class at the mask, in label order."""
    max_length: int = Field(128, ge=8)
    """Tokens per row, template included. Only text is cut."""

    fluency_weight: float = Field(0.0, ge=0)
    """Weight of the fluency loss; 0 skips its pass."""
    fluency_mask_rate: float = Field(0.1, gt=0, le=1)
    """Share of a text's tokens that the fluency loss masks."""
    contrastive: str = "none"
    """The contrastive term."""
    contrastive_weight: float = Field(0.5, ge=0)
    """Weight of the contrastive term."""
    contrastive_reduction: Literal["mean", "sum"] = "mean"
    """How the anchors' contrastive losses combine."""
    temperature: float = Field(0.1, gt=0)
    """Divides the cosine similarities of the contrastive term."""

    lr: float = Field(1e-5, gt=0)
    """Learning rate of the prompt, and of the backbone unless `backbone_lr` is set."""
    backbone_lr: float | None = Field(None, gt=0)
    """Learning rate of the pretrained weights."""
    weight_decay: float = Field(0.01, ge=0)
    """AdamW's decay. Biases, norms and prompt parameters have none."""
    schedule: Literal["linear", "constant"] = "linear"
    """Whether the rates fall to zero over the run. There is no warm-up."""
    max_grad_norm: float = Field(1.0, ge=0)
    """Gradients are clipped to this norm; 0 turns clipping off."""
    batch_size: int = Field(8, ge=1)
    """Rows per batch."""

    epochs: int = Field(10, ge=1)
    """Passes over the training rows."""
    max_steps: int | None = Field(None, ge=0)
    """Number of updates, in place of `epochs`; 0 is zero-shot."""
    eval_every: int | None = Field(None, ge=1)
    """Updates between dev evaluations; none means once an epoch. The last update is always evaluated."""
    patience: int = Field(0, ge=0)
    """Stop after this many evaluations without a new best; 0 never stops early."""
    metric: Literal["accuracy", "macro_f1", "weighted_f1", "f1"] = "accuracy"
    """The dev metric that picks checkpoints and winners."""

    @field_validator("prompt")
    @classmethod
    def _known_prompt(cls, name: str) -> str:
        if name not in PROMPTS:
            raise unknown_name("prompt", name, PROMPTS)
        return name

    @field_validator("contrastive")
    @classmethod
    def _known_term(cls, name: str) -> str:
        if name != "none" and name not in CONTRASTIVE_TERMS:
            raise unknown_name("contrastive term", name, ["none", *CONTRASTIVE_TERMS])
        return name

    @field_validator("template")
    @classmethod
    def _parses(cls, template: str) -> str:
        parse_template(template)
        return template

    def steps_per_epoch(self, rows: int) -> int:
        return math.ceil(rows / self.batch_size)

    def total_steps(self, rows: int) -> int:
        return self.epochs * self.steps_per_epoch(rows) if self.max_steps is None else self.max_steps

    def inert_keys(self) -> dict[str, str]:
        """The keys that cannot affect this trial, each with the reason."""
        inert: dict[str, str] = {}
        if self.contrastive == "none":
            keys = ("contrastive_weight", "contrastive_reduction", "temperature")
            inert |= dict.fromkeys(keys, "contrastive is none")
        if self.fluency_weight == 0:
            inert["fluency_mask_rate"] = "fluency_weight is 0"
        if self.max_steps is not None:
            inert["epochs"] = "max_steps overrides it"
        if self.backbone_lr is not None and not PROMPTS[self.prompt].has_parameters:
            inert["lr"] = f"backbone_lr is set and a {self.prompt} prompt has no parameters of its own"
        return inert

    def canonical(self) -> Self:
        """This config with its inert keys at their defaults, so that equal trials compare equal."""
        fields = type(self).model_fields
        inert = fields.keys() - _ZERO_SHOT_KEYS if self.max_steps == 0 else self.inert_keys().keys()
        return self.model_copy(update={key: fields[key].default for key in inert})
