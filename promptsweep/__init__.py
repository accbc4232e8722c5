"""What the commands do, from Python. See docs/python.md."""

from promptsweep.api import load, run
from sweep.labelling import predict_file, predict_frame
from sweep.summary import Summary
from trainables.errors import InputError, SweepFailed
from trainables.model import Model

__all__ = ["InputError", "Model", "Summary", "SweepFailed", "load", "predict_file", "predict_frame", "run"]
