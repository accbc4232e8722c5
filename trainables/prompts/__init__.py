"""The kinds of prompt, by the name that the config key `prompt` takes."""

from trainables.prompts.base import Prompt
from trainables.prompts.dart import DartPrompt
from trainables.prompts.discrete import DiscretePrompt
from trainables.prompts.none import NoPrompt
from trainables.prompts.ptuning import PTuningPrompt
from trainables.prompts.virtual import ContinuousPrompt, HybridPrompt

PROMPTS: dict[str, type[Prompt]] = {
    "none": NoPrompt,
    "discrete": DiscretePrompt,
    "continuous": ContinuousPrompt,
    "hybrid": HybridPrompt,
    "ptuning": PTuningPrompt,
    "dart": DartPrompt,
}
