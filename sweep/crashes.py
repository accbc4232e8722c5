"""Why a job's worker failed, read from what Tune has kept of the error."""

import re
from dataclasses import dataclass
from pathlib import Path

from ray.tune.experiment import Trial


@dataclass(frozen=True)
class Crash:
    reason: str
    out_of_memory: bool
    raised: bool  # if not, the process is gone
    node_lost: bool
    in_setup: bool  # before it could take a job

    @classmethod
    def of(cls, trial: Trial) -> "Crash":
        # Under a heading, the file holds a traceback, or Ray's account of how the worker died.
        text = Path(trial.error_file).read_text().partition("\n")[2]
        errors = re.findall(r"^[\w.]+Error\b.*", text, re.MULTILINE)
        reason = errors[-1] if errors else text.partition("\n")[0]
        in_setup = "raised in its creation task" in text
        if in_setup and (where := re.search(r"ip=([^,)]+)", text)):
            reason += f" (on {where[1]})"
        return cls(
            reason,
            out_of_memory="OutOfMemoryError" in text or "low on memory" in text,
            raised=in_setup or "ray::" in text,
            node_lost=bool(re.search(r"node (has died|was terminated)", text)),
            in_setup=in_setup,
        )
