"""Small stand-ins for each task's sources, in the real ones' formats."""

import datasets
import yaml

from sweep.data.tasks import TASKS

# For each task on the Hub: its config, its splits, its text columns, and the label columns of one row for
# each label in the task's order. A list in place of those is a ClassLabel's names, then each label's number.
_POLARITY = [{"label": 0, "label_text": "negative"}, {"label": 1, "label_text": "positive"}]
_NLI = (["entailment", "neutral", "contradiction"], [0, 1, 2])
_TREC = [(0, "DESC"), (1, "ENTY"), (2, "ABBR"), (3, "HUM"), (5, "LOC"), (4, "NUM")]
_TOPICS = ["science/technology", "travel", "politics", "sports", "health", "entertainment", "geography"]
_THREE = ["train", "validation", "test"]
HUB = {
    "sst2": (["default"], _THREE, ["text"], _POLARITY),
    "cr": (["default"], ["train", "test"], ["text"], _POLARITY),
    "mr": (["default"], _THREE, ["text"], (["neg", "pos"], [0, 1])),
    "subj": (
        ["default"],
        ["train", "test"],
        ["text"],
        [{"label": 1, "label_text": "subjective"}, {"label": 0, "label_text": "objective"}],
    ),
    "trec": (
        ["default"],
        ["train", "test"],
        ["text"],
        [{"label": 7, "label_coarse": number, "label_coarse_original": name} for number, name in _TREC],
    ),
    "mnli": (
        ["mnli"],
        ["train", "validation_matched", "validation_mismatched"],
        ["premise", "hypothesis"],
        _NLI,
    ),
    "snli": (["plain_text"], _THREE, ["premise", "hypothesis"], _NLI),
    "qnli": (["qnli"], _THREE, ["question", "sentence"], (["entailment", "not_entailment"], [0, 1])),
    "mrpc": (["mrpc"], _THREE, ["sentence1", "sentence2"], (["not_equivalent", "equivalent"], [0, 1])),
    "qqp": (["qqp"], _THREE, ["question1", "question2"], (["not_duplicate", "duplicate"], [0, 1])),
    "overruling": (["overruling"], ["train", "test"], ["text"], [{"answer": "No"}, {"answer": "Yes"}]),
    "ade": (["Ade_corpus_v2_classification"], ["train"], ["text"], (["Not-Related", "Related"], [0, 1])),
    "sib200": (["zho_Hans", "uig_Arab"], _THREE, ["text"], [{"category": name} for name in _TOPICS]),
    "goemotions": (["simplified"], _THREE, ["text"], (list(TASKS["goemotions"].labels), range(28))),
}


def write_hub_copy(root, name, schema=None):
    """Each text ends with its split and with its label's number in the task."""
    configs, splits, texts, labels = schema or HUB[name]
    folder, feature = root / TASKS[name].hub.dataset, None
    if isinstance(labels, tuple):
        feature = datasets.ClassLabel(names=labels[0])
        labels = [{"labels": [n]} if name == "goemotions" else {"label": n} for n in labels[1]]
    for config in configs:
        (folder / config).mkdir(parents=True)
        for split in splits:
            rows = [
                {column: f"{column} {config} {i} {split} {n}" for column in texts} | label
                for i in range(60)
                for n, label in enumerate(labels)
            ]
            if name == "snli":
                rows.append(dict.fromkeys(texts, "no agreement") | {"label": -1})
            table = datasets.Dataset.from_list(rows)
            if name == "goemotions":
                table = table.cast_column("labels", datasets.List(feature))
            elif feature:
                table = table.cast_column("label", feature)
            table.to_parquet(folder / config / f"{split}.parquet")
    card = [
        {"config_name": config, "data_files": [{"split": s, "path": f"{config}/{s}.parquet"} for s in splits]}
        for config in configs
    ]
    (folder / "README.md").write_text(f"---\n{yaml.dump({'configs': card})}---\n")


def write_wcm(folder, uyghur_rows=300):
    """Lines of text, tab and label. Each text ends with its language and its label."""
    files = {
        "chinese/zh-train.txt": ("zh", 900),
        "minority/ug.txt": ("ug", uyghur_rows),
        "minority/bo.txt": ("bo", 50),
    }
    for name, (language, count) in files.items():
        labels = [
            1 if language == "ug" and i % 5 else i % 10 for i in range(count)
        ]  # Uyghur is mostly geography
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        lines = (f'"文本 تېكىست {i} {language} {label}\t{label}\n' for i, label in enumerate(labels))
        (folder / name).write_text("".join(lines), encoding="utf-8")
