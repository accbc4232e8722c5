"""SetFit's defaults, with our precision and allocator setting: `TRAIN.csv TEST.csv PRECISION`."""

import json
import sys
import time
from contextlib import redirect_stdout

import pandas as pd
import torch
from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments

from trainables.device import DTYPES, default_device, prepare_process

MODEL = "sentence-transformers/paraphrase-mpnet-base-v2"


def train(rows: pd.DataFrame, precision: str) -> SetFitModel:
    model, device = SetFitModel.from_pretrained(MODEL), default_device()
    prepare_process(device)
    # SetFit's own switch gives only fp16, and only on a GPU.
    lowered = torch.autocast(device.type, DTYPES[precision], precision != "fp32")
    model.model_body[0].forward = lowered(model.model_body[0].forward)
    arguments = TrainingArguments(save_strategy="no", report_to="none")
    Trainer(model=model, args=arguments, train_dataset=Dataset.from_pandas(rows)).train()
    return model


if __name__ == "__main__":
    train_rows, test_rows = (pd.read_csv(path, keep_default_na=False) for path in sys.argv[1:3])
    with redirect_stdout(sys.stderr):
        trained = train(train_rows, sys.argv[3])
    trained_at = time.time()
    print(json.dumps({"trained_at": trained_at, "predictions": list(trained.predict(list(test_rows.text)))}))
