"""The kinds of prompt, by the name that the config key `prompt` takes."""

from trainables.prompts.dart import DartPrompt
from trainables.prompts.discrete import DiscretePrompt

PROMPTS: dict[str, type[DiscretePrompt]] = {
    "discrete": DiscretePrompt,
    "dart": DartPrompt,
}
