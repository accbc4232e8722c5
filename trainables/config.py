"""Every setting of one trial. Each field is a key that a space or `--set` can fix or sweep."""

import math
from collections.abc import Collection
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints, model_validator

from trainables.contrastive import CONTRASTIVE_TERMS
from trainables.errors import unknown_name
from trainables.prompts import PROMPTS
from trainables.template import kinds_in, parse_template

# What still decides the result when nothing trains.
_ZERO_SHOT_KEYS = {
    *("prompt", "template", "label_words", "search_label_words", "class_means", "demonstrations", "ensemble"),
    *("virtual_tokens", "max_length", "metric", "max_steps"),
}
_CONTRASTIVE_KEYS = (
    "contrastive_reduction",
    "temperature",
    "multiclass",
    "prototypes",
    "projection_size",
)


def _one_of(kind: str, names: Collection[str]) -> AfterValidator:
    def check(name: str) -> str:
        if name not in names:
            raise unknown_name(kind, name, names)
        return name

    return AfterValidator(check)


def _parsing(template: str) -> str:
    parse_template(template)
    return template


def _all_parsing(templates: str) -> str:
    return " || ".join(_parsing(template.strip()) for template in templates.split("||") if template.strip())


Word = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class TrialConfig(BaseModel):
    """The ledger hashes only values that differ from these defaults: changing one needs a new ENGINE."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    prompt: Annotated[str, _one_of("prompt", PROMPTS)] = "discrete"
    """The kind of prompt."""
    template: Annotated[str, AfterValidator(_parsing)]
    """Where the text, the mask and the prompt's words stand."""
    label_words: tuple[Word, ...] = Field(min_length=2)
    """The word that stands for each class at the mask, in label order."""
    search_label_words: int = Field(0, ge=0, le=20)
    """Replace each label word by this many that are searched for on the training rows; 0 keeps them."""
    class_means: float = Field(0.0, ge=0)
    """Add to the logits this much of a nearest-mean classifier, fitted to the training rows beforehand."""
    demonstrations: bool = False
    """Show training rows with each text: one of each class, or to a chat model up to 100."""
    ensemble: Annotated[str, AfterValidator(_all_parsing)] = ""
    """Further templates, separated by ||. A model is trained for each, and their logits are averaged."""
    unlabelled: int = Field(0, ge=0)
    """Distil the ensemble into one model on up to this many unlabelled texts, where the task has any."""
    virtual_tokens: int = Field(10, ge=1, le=8192)
    """How many virtual tokens a continuous or hybrid prompt has."""
    max_length: int = Field(128, ge=8)
    """Tokens per row, with the template but without virtual tokens. Only text is cut."""
    freeze_backbone: bool = False
    """Train only what the prompt and the contrastive term add."""

    class_weight: float | None = Field(None, gt=0)
    """Weight of the class loss; none means 1, or 1/2 for fine-tuning with a contrastive term."""
    fluency_weight: float = Field(0.0, ge=0)
    """Weight of the fluency loss; 0 skips its pass."""
    fluency_mask_rate: float = Field(0.1, gt=0, le=1)
    """Share of a text's tokens that the fluency loss masks."""
    contrastive: Annotated[str, _one_of("contrastive term", ["none", *CONTRASTIVE_TERMS])] = "none"
    """The contrastive term."""
    contrastive_weight: float = Field(0.5, ge=0)
    """Weight of the contrastive term."""
    contrastive_reduction: Literal["mean", "sum"] = "mean"
    """How the anchors' contrastive losses combine within a group."""
    temperature: float = Field(0.1, gt=0)
    """Divides the cosine similarities of the contrastive term."""
    multiclass: Literal["direct", "one_vs_all"] = "direct"
    """Contrast all classes at once, or each against the rest."""
    prototypes: bool = False
    """Contrast each row with class means instead of other rows."""
    projection_size: int = Field(0, ge=0, le=8192)
    """Output size of a projection head before the contrastive term; 0 has none."""
    bbscl_literal: bool = False
    """BBSCL exactly as published, which is 0 for a batch with fewer than two minority rows."""

    lr: float = Field(1e-5, gt=0)
    """Learning rate of the prompt, and of the backbone unless `backbone_lr` is set."""
    backbone_lr: float | None = Field(None, gt=0)
    """Learning rate of the pretrained weights."""
    weight_decay: float = Field(0.01, ge=0)
    """AdamW's decay. Biases, norms and added parameters have none."""
    schedule: Literal["linear", "constant"] = "linear"
    """Whether the rates fall to zero over the run. There is no warm-up."""
    max_grad_norm: float = Field(1.0, ge=0)
    """Gradients are clipped to this norm; 0 turns clipping off."""
    batch_size: int = Field(8, ge=1)
    """Rows per batch."""
    accumulation: int = Field(1, ge=1)
    """Batches per update."""
    sampling_power: float = Field(0.0, ge=0, le=1)
    """Draw rows by their class's size to the minus this: 1 evens out the classes, and 0 shuffles epochs."""

    epochs: int = Field(10, ge=1)
    """Passes over the training rows."""
    max_steps: int | None = Field(None, ge=0)
    """Number of updates, in place of `epochs`; 0 is zero-shot."""
    eval_every: int | None = Field(None, ge=1)
    """Updates between dev evaluations; none means once an epoch. The last update is always evaluated."""
    patience: int = Field(0, ge=0)
    """Stop after this many evaluations without a new best; 0 never stops early."""
    converged_loss: float = Field(0.0, ge=0)
    """Stop once the class loss is below this and 20 updates have brought no new best; 0 never does."""
    stop_after: int | None = Field(None, ge=1)
    """Stop at this update, leaving the rates' schedule as it is."""
    metric: Literal["accuracy", "macro_f1", "weighted_f1", "f1", "micro_f1", "map"] = "accuracy"
    """The dev metric that picks checkpoints and winners."""

    @model_validator(mode="after")
    def _suits_the_prompt(self) -> Self:
        prompt = PROMPTS[self.prompt]
        kinds = kinds_in(prompt.arrange(self.template))
        if prompt.reads_mask and "mask" not in kinds:
            raise ValueError(f"A {self.prompt} prompt needs {{mask}} in its template")
        if prompt.soft_words and "soft" not in kinds and not prompt.trains_embeddings:
            raise ValueError(
                f"A {self.prompt} prompt needs words in square brackets, as in '{{text}} [It was] {{mask}}'"
            )
        if self.fluency_weight and not prompt.reads_mask:
            raise ValueError("The fluency loss needs a prompt with a mask. Set fluency_weight=0")
        if self.freeze_backbone and not prompt.has_parameters:
            raise ValueError(f"With freeze_backbone, a {self.prompt} prompt has nothing to train")
        if (self.demonstrations or self.ensemble) and self.prompt != "discrete":
            raise ValueError("Demonstrations and an ensemble need the discrete prompt")
        if any("mask" not in kinds_in(member.template) for member in self.members()[1:]):
            raise ValueError("Each template of an ensemble needs {mask}")
        return self

    def members(self) -> list[Self]:
        """The config of each model that this one trains."""
        if not self.ensemble:
            return [self]
        templates = self.template, *self.ensemble.split(" || ")
        return [
            self.model_copy(update={"template": each, "ensemble": "", "unlabelled": 0}) for each in templates
        ]

    @property
    def effective_class_weight(self) -> float:
        return self.class_weight or (0.5 if self.prompt == "none" and self.contrastive != "none" else 1.0)

    def steps_per_epoch(self, rows: int) -> int:
        return math.ceil(rows / (self.batch_size * self.accumulation))

    def total_steps(self, rows: int) -> int:
        return self.epochs * self.steps_per_epoch(rows) if self.max_steps is None else self.max_steps

    def last_step(self, rows: int) -> int:
        return min(self.total_steps(rows), self.stop_after or self.total_steps(rows))

    def ending_at(self, updates: int) -> Self:
        """This config with no checkpoint to choose: it trains to that update and is evaluated only there."""
        return self.model_copy(update={"stop_after": updates, "eval_every": updates}) if updates else self

    def inert_keys(self) -> dict[str, str]:
        """The keys that cannot affect this trial, each with the reason."""
        prompt, because = PROMPTS[self.prompt], f"prompt is {self.prompt}"
        untrained_prompt = self.backbone_lr is not None and not (
            prompt.has_parameters or self.projection_size
        )
        rules = [
            (not prompt.virtual_tokens, ["virtual_tokens"], because),
            (self.search_label_words > 0, ["label_words"], "search_label_words replaces them"),
            (not prompt.reads_mask, ["label_words", "search_label_words", "class_means"], because),
            (
                prompt.ignores_words_of(self.template),
                ["template"],
                because + ("" if not prompt.reads_mask else " and it lacks {virtual}"),
            ),
            (not self.ensemble, ["unlabelled"], "there is no ensemble"),
            (len(self.label_words) == 2, ["multiclass"], "there are only two classes"),
            (self.contrastive_weight == 0, _CONTRASTIVE_KEYS, "contrastive_weight is 0"),
            (self.contrastive == "none", ["contrastive_weight", *_CONTRASTIVE_KEYS], "contrastive is none"),
            (
                not self.contrastive.startswith("bbscl"),
                ["bbscl_literal"],
                f"contrastive is {self.contrastive}",
            ),
            (self.fluency_weight == 0, ["fluency_mask_rate"], "fluency_weight is 0"),
            (self.max_steps is not None, ["epochs"], "max_steps overrides it"),
            (self.freeze_backbone, ["backbone_lr", "weight_decay"], "the backbone is frozen"),
            (untrained_prompt, ["lr"], f"backbone_lr is set and a {self.prompt} prompt has no parameters"),
        ]
        return {key: reason for applies, keys, reason in rules if applies for key in keys}

    def canonical(self) -> Self:
        """This config with its inert keys at their defaults, so that equal trials compare equal."""
        fields, prompt = type(self).model_fields, PROMPTS[self.prompt]
        inert = self.inert_keys().keys() | (fields.keys() - _ZERO_SHOT_KEYS if self.max_steps == 0 else set())
        values = {key: fields[key].default for key in inert} | {"template": prompt.arrange(self.template)}
        if "label_words" in inert:  # only their number matters
            values["label_words"] = tuple(str(label) for label in range(len(self.label_words)))
        return self.model_copy(update=values)
