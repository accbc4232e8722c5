"""Each trial's share of the machine."""

from types import SimpleNamespace

import numpy as np
import pytest
import tiny
import torch

from sweep.backlog import Backlog
from sweep.hardware import Machine, Share, allocate
from sweep.memory import ModelSize, activation_bytes, trial_bytes
from sweep.placement import Placer
from trainables.classifier import Classifier
from trainables.objective import Objective
from trainables.rows import Rows
from trainables.trial import Job

GIB = 1 << 30
LARGE = ModelSize(355_000_000, 50_265, 1024, 4096, 24, 16)
FP32 = Share(precision="fp32")


def allocation(machine, share, trials, *needs):
    return allocate([machine], share, trials, [int(need * GIB) for need in needs], weight_bytes=GIB)


@pytest.mark.parametrize(
    ("machine", "share", "trials", "needs", "expected"),
    [
        (Machine(2, 0, 24 * GIB), Share(), 10, [2], (1, [0], [2])),
        (Machine(8, 0, 64 * GIB), Share(), 2, [2], (4, [0], [2])),
        (Machine(16, 0, 32 * GIB), Share(), 400, [5, 10], (8, [0], [2])),
        (Machine(16, 0, 40 * GIB), Share(), 400, [4], (3, [0], [5])),
        (Machine(4, 0, 4 * GIB), Share(), 400, [6], (4, [0], [1])),
        (Machine(16, 2, 128 * GIB, 24 * GIB), FP32, 400, [5.5, 7, 9], (1, [0.3333, 0.5], [6, 4])),
        (Machine(16, 1, 128 * GIB, 80 * GIB), FP32, 400, [1, 2], (2, [0.125], [8])),
        (Machine(4, 1, 128 * GIB, 80 * GIB), FP32, 400, [1], (1, [0.25], [4])),
        (Machine(16, 2, 128 * GIB, 80 * GIB), FP32, 2, [1], (8, [1], [2])),
        (Machine(16, 1, 128 * GIB, 8 * GIB), FP32, 400, [20], (2, [1], [1])),
        (Machine(16, 2, 128 * GIB, 24 * GIB), Share(gpus=0.3, precision="fp32"), 400, [20], (2, [0.3], [6])),
        (Machine(16, 2, 128 * GIB), Share(gpus=0, cpus=4), 400, [6], (4, [0], [4])),
    ],
)
def test_each_trials_share(machine, share, trials, needs, expected):
    planned = allocation(machine, share, trials, *needs)
    shares = planned.gpu_shares()
    assert (planned.cpus, shares, [planned.at_once(gpus) for gpus in shares]) == expected


def test_unlike_nodes_get_one_precision_and_shares_that_fit_the_smallest_card():
    head = Machine(4, 0, 16 * GIB, cpu_precision="fp32")
    old, new = (
        Machine(8, 1, 64 * GIB, card * GIB, "bf16", precision)
        for card, precision in [(16, "fp16"), (80, "bf16")]
    )
    planned = allocate([head, old, new], Share(), 400, [5 * GIB], GIB)
    assert (planned.nodes, planned.precision) == ((old, new), "fp16")
    assert (planned.gpu_shares(), planned.at_once(0.5)) == ([0.5], 4)

    on_cpu = allocate([head, old, new], Share(gpus=0), 400, [5 * GIB], GIB)
    assert (on_cpu.precision, head.cpus // on_cpu.cpus) == ("fp32", 1)  # the head has memory for one


def test_the_first_card_to_report_sets_the_shares():
    job, unseen = Job(tiny.trial(), 1), Machine(16, 1, 128 * GIB)
    placer = Placer(allocation(unseen, FP32, 400, 5), LARGE)
    assert (placer.place(job).gpus, placer.most_handed_out) == (1, 2)
    placer.note_card(24 * GIB)
    placer.note_card(80 * GIB)
    assert (placer.place(job).gpus, placer.most_handed_out) == (0.3333, np.inf)


@pytest.mark.parametrize("seed", range(20))
def test_shares_are_few_and_hold_their_trials(seed):
    rng = np.random.default_rng(seed)
    cpus, gpus, card = rng.integers(1, 65), rng.integers(1, 5), rng.integers(8, 140)
    needs = rng.uniform(0.5, 30, 9)
    planned = allocation(Machine(cpus, gpus, 512 * GIB, card * GIB), FP32, 400, *needs)
    shares = [planned.gpu_share(int(need * GIB)) for need in needs]
    assert len(set(shares)) <= 2
    for need, share in zip(needs, shares, strict=True):
        assert share == 1 or need < share * card
        assert 0.999 < share * round(1 / share) <= 1

    memory = rng.integers(40, 300)
    on_cpu = allocation(Machine(cpus, 0, memory * GIB), Share(), 400, *needs)
    assert on_cpu.most_at_once >= 1
    assert on_cpu.most_at_once * max(needs) < memory


@pytest.mark.parametrize(
    ("cpus", "runs", "threads"),
    [(2, 5, [1, 1, 1, 1, 2]), (2, 4, [1] * 4), (16, 5, [3] * 5), (4, 6, [1] * 4 + [2] * 2)],
)
def test_the_last_runs_get_the_idle_cores(cpus, runs, threads):
    planned = allocation(Machine(cpus, 0, 512 * GIB), Share(), 400, 1)
    assert [planned.threads_of_last_run(place, runs) for place in range(runs)] == threads


def test_a_measured_peak_corrects_later_shares():
    job, machine = Job(tiny.trial(), 1), Machine(16, 1, 128 * GIB, 80 * GIB)
    estimate = trial_bytes(LARGE, job.trial.config, job.trial.train, "fp32", keeps_best=False)
    placer = Placer(allocate([machine], FP32, 400, [estimate], GIB), LARGE)
    assert placer.place(job).gpus == 0.125
    placer.note_peak(job, placer.place(job), 15 * GIB)
    placer.note_peak(job, placer.place(job), 2 * GIB)
    assert placer.place(job).gpus == 0.25


@pytest.mark.parametrize(
    ("machine", "attempts"),
    [
        (
            Machine(16, 1, 128 * GIB, 80 * GIB),
            [(2, 0.125, False), (2, 0.5, False), (2, 1, False), (2, 1, True)],
        ),
        (Machine(4, 0, 512 * GIB), [(1, 0, False), (4, 0, False), (4, 0, True)]),
    ],
)
def test_running_out_of_memory_brings_more_room_and_then_checkpointing(machine, attempts):
    job, placer = Job(tiny.trial(), 1), Placer(allocation(machine, FP32, 400, 5, 30), LARGE)
    placements = [placer.place(job)]
    while placer.enlarge(job, placements[-1]):
        placements.append(placer.place(job))
    assert [(each.cpus, each.gpus, each.recompute) for each in placements] == attempts


def test_the_longest_search_trials_go_first_and_final_runs_last():
    def flow():
        yield [
            Job(tiny.trial(max_steps=99), 1, test_texts=("x",)),
            *(Job(tiny.trial(**each), 1) for each in values),
        ]

    values = [
        {"max_steps": 4},
        {"max_steps": 4, "batch_size": 16},
        {"max_steps": 3, "prompt": "hybrid", "virtual_tokens": 200},
    ]
    (backlog := Backlog()).add(flow(), SimpleNamespace(look_up=lambda job: None))
    assert [ticket.place for ticket in iter(backlog.take, None)] == [3, 2, 1, 0]


def saved_bytes(backbone, config, rows, precision):
    """What autograd holds for the backward pass, apart from weights."""
    objective, held = Objective(Classifier(backbone, config, precision), rows).train(), {}
    weights = {weight.untyped_storage().data_ptr() for weight in objective.parameters()}

    def note(tensor):
        held[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        loss = objective(range(len(rows)), np.random.default_rng(0))["total"]
    assert loss.requires_grad
    return sum(size for address, size in held.items() if address not in weights)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("values", [{}, {"prompt": "dart", "fluency_weight": 1}, {"max_length": 32}])
def test_the_estimate_of_activations_is_safe_but_not_wild(values, precision):
    backbone = tiny.backbone(
        hidden_size=128, intermediate_size=512, num_hidden_layers=6, num_attention_heads=2
    )
    rows = Rows(tuple("so " * words for words in range(20, 100, 10)), (0, 1) * 4)
    config = tiny.config(**values)
    actual = saved_bytes(backbone, config, rows, precision)
    assert actual < activation_bytes(ModelSize(0, 200, 128, 512, 6, 2), config, rows, precision) < 2 * actual


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("kind", ["roberta", "distilbert", "modernbert", "electra"])
def test_recomputing_activations_saves_memory_and_changes_no_result(kind, precision):
    backbone = tiny.backbone(kind, num_hidden_layers=6)
    trial = tiny.trial(precision=precision, max_steps=3, prompt="dart", fluency_weight=1)
    outcomes = []
    for wanted in (False, True, False):
        backbone.recompute_activations(wanted)
        outcomes.append(
            (tiny.train(backbone, trial).curve, saved_bytes(backbone, trial.config, trial.train, precision))
        )
    plain, recomputed, again = outcomes
    assert (plain, recomputed[0]) == (again, plain[0])
    assert recomputed[1] < plain[1] / 2
