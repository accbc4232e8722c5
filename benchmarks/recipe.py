"""Time one update on SST-2 against the papers' recipe: fp32, padded to 128, logits at every position.

Run `python -m benchmarks.recipe`, with SWEEP_DATA_DIR set or the Hub in reach.
"""

import numpy as np
import torch

from benchmarks.commands import plan_of
from benchmarks.step import our_update
from benchmarks.stock import StockMethod
from benchmarks.timing import mean_seconds
from trainables.backbone import Backbone
from trainables.classifier import Classifier
from trainables.device import default_device, prepare_process
from trainables.objective import Objective
from trainables.sampling import batches


def main() -> None:
    torch.set_num_threads(1)
    prepare_process(default_device())  # for both contenders
    plan = plan_of("discrete", "sst2", "FacebookAI/roberta-base", [13], ["batch_size=8"])
    [config], train = plan.grid.points, plan.inputs.splits[13].train
    folder, device = str(plan.inputs.checkpoint.folder), default_device()
    backbone = Backbone.load(folder, device)
    ours = our_update(Objective(Classifier(backbone, config, plan.inputs.precision), train))
    recipe = StockMethod(
        backbone.pretrained.to(device), backbone.tokenizer, config, train, "fp32", pad_to=128
    )
    adamw = recipe.adamw(fused=False)

    stream = batches(np.array(train.labels), config.batch_size, 0, np.random.default_rng(0))
    epoch = [next(stream) for _ in range(config.steps_per_epoch(len(train)))]
    recipe.update(epoch[0], adamw)  # its shapes never change, so one update warms it up
    mean_seconds([ours], [next(stream) for _ in epoch])
    theirs, mine = mean_seconds([lambda batch: recipe.update(batch, adamw), ours], epoch)
    print(
        f"The papers' recipe {theirs * 1000:.0f} ms, promptsweep {mine * 1000:.0f} ms: {theirs / mine:.1f}x"
    )


if __name__ == "__main__":
    main()
