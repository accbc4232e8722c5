"""`python -m sweep.predict`"""

import io
import os
from pathlib import Path
from typing import Annotated, Literal

from typer import Exit, Option

from sweep import command

# torch keeps a CPU kernel for each shape of batch. Its 1,024 would add 300 MB over a long file.
_KERNEL_CACHES = ("LRU_CACHE_CAPACITY", "ONEDNN_PRIMITIVE_CACHE_CAPACITY")


def predict(
    model: Annotated[Path, Option(metavar="DIR", help="An exported model, or its sweep's folder.")],
    source: Annotated[
        str, Option("--input", metavar="FILE", help="CSV, TSV, JSON, JSON Lines, Parquet, xlsx or .txt.")
    ],
    output: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="A .csv, .tsv, .jsonl, .parquet or .xlsx. Default: CSV on standard output."
        ),
    ] = None,
    text_column: Annotated[
        list[str] | None,
        Option(metavar="NAME|N", help="Twice for a pair. Default: the one that the model was trained on."),
    ] = None,
    encoding: command.Encoding = None,
    sheet: command.Sheet = None,
    precision: Annotated[
        Literal["auto", "bf16", "fp16", "fp32"], Option(help="auto is that of training, where it is native.")
    ] = "auto",
) -> None:
    """Add a model's predictions and probabilities to each row of a file."""
    with command.terminal(as_json=False) as terminal:
        stream = terminal.results.file
        if isinstance(stream, io.TextIOWrapper):  # the same bytes in any locale and on any system
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
        for cache in _KERNEL_CACHES:
            os.environ.setdefault(cache, "64")
        try:
            from sweep.labelling import predict_file
            from trainables.device import default_device, prepare_process

            prepare_process(default_device())
            predict_file(
                model,
                source,
                output or stream,
                text_column=text_column or (),
                encoding=encoding,
                sheet=sheet,
                precision=precision,
                messages=terminal.messages,
            )
            stream.flush()
        except KeyboardInterrupt:
            terminal.messages.print("Stopped." + f" {output} was not written." * bool(output))
            raise Exit(130) from None


if __name__ == "__main__":
    command.app_of(predict)()
