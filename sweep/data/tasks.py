"""The built-in tasks: their labels, prompts, sources and splits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sweep.data import draw, files, lmbff
from sweep.data.files import Corpus, Format
from sweep.data.hub import Hub, WcmHub
from sweep.data.labels import numbered
from sweep.data.lmbff import Benchmark
from trainables.errors import unknown_name
from trainables.template import kinds_in


@dataclass(frozen=True)
class Task:
    name: str
    about: str
    labels: tuple[str, ...]
    template: str
    label_words: tuple[str, ...]
    files: Benchmark | Callable[[Path], Corpus] | None  # in a data folder; None for the packaged demo
    hub: Hub | None
    split: Callable[[Corpus, Sequence[str], draw.Shots, int], draw.Split] = draw.k_shot
    shots: int | None = lmbff.SHOTS
    seeds: tuple[int, ...] = lmbff.SEEDS
    metric: str = "accuracy"
    max_length: int = 128
    multilabel: bool = False
    multilingual: bool = False
    search_label_words: int = 0

    @property
    def is_pair(self) -> bool:
        return "text2" in kinds_in(self.template)

    @property
    def metrics(self) -> list[str]:
        own = ["micro_f1", "map"] if self.multilabel else ["f1"] if len(self.labels) == 2 else []
        return ["accuracy", "macro_f1", "weighted_f1", *own]

    @property
    def defaults(self) -> dict[str, Any]:
        """The config values that a space need not give."""
        keys = "template", "label_words", "search_label_words", "metric", "max_length"
        return {key: getattr(self, key) for key in keys}


def _csv(folder: str, classes: int = 2) -> Benchmark:
    return Benchmark(folder, Format((1,), 0, numbered(classes)))


def _tsv(texts: tuple[str, ...], label: str, names: tuple[str, ...], ragged: bool = False) -> Format:
    return Format(texts, label, names, delimiter="\t", quoted=False, ragged=ragged)


def _glue(config: str, texts: tuple[str, ...], names: tuple[str, ...], test: str = "validation") -> Hub:
    return Hub("nyu-mll/glue", names=names, texts=texts, config=config, parts={"pool": "train", "test": test})


def _raft(
    name: str, about: str, labels: tuple[str, str], claim: str, read: Callable, hub: Hub | None
) -> Task:
    """The entailment form: does the text bear out a fixed claim that describes the positive class?"""
    template = "{text:bare}[?] {mask}[,] " + claim
    splits: dict[str, Any] = {"split": draw.raft, "shots": 25, "seeds": (2021, 2022)}
    return Task(
        name, about, labels, template, ("No", "Yes"), read, hub, metric="f1", max_length=256, **splits
    )


_ON_VALIDATION = {"pool": "train", "test": "validation"}
_POLARITY = ("negative", "positive")
_NLI = ("entailment", "neutral", "contradiction")
_NLI_FORMAT = _tsv(("sentence1", "sentence2"), "gold_label", _NLI, ragged=True)
_ENTAILS = ("entailment", "not_entailment")
_WCM = (
    "art",
    "geography",
    "history",
    "nature",
    "science",
    "people",
    "technology",
    "education",
    "economics",
    "health",
)
_SIB200 = ("science/technology", "travel", "politics", "sports", "health", "entertainment", "geography")
_EMOTIONS = (
    *("admiration", "amusement", "anger", "annoyance", "approval", "caring", "confusion", "curiosity"),
    *("desire", "disappointment", "disapproval", "disgust", "embarrassment", "excitement", "fear"),
    *("gratitude", "grief", "joy", "love", "nervousness", "optimism", "pride", "realization", "relief"),
    *("remorse", "sadness", "surprise", "neutral"),
)
_DEMO = ("account", "billing", "delivery", "product")

_SST2 = Task(
    "sst2",
    "sentiment of sentences from film reviews",
    labels=_POLARITY,
    template="{text} [It was] {mask}[.]",
    label_words=("terrible", "great"),
    files=Benchmark("SST-2", _tsv(("sentence",), "label", numbered(2))),
    hub=Hub("SetFit/sst2", "label_text", _POLARITY, parts=_ON_VALIDATION),
)
_MNLI = Task(
    "mnli",
    "inference between sentences of many genres",
    labels=_NLI,
    template="{text:bare}[?] {mask}[,] {text2:lower}",
    label_words=("Yes", "Maybe", "No"),
    files=Benchmark("MNLI", _NLI_FORMAT, variant="_matched"),
    hub=_glue("mnli", ("premise", "hypothesis"), _NLI, test="validation_matched"),
    max_length=256,
)
_MRPC = Task(
    "mrpc",
    "paraphrases in the news",
    labels=("different", "paraphrase"),
    template="{text} {mask}[,] {text2:lower}",
    label_words=("No", "Yes"),
    files=Benchmark("MRPC", _tsv(("#1 String", "#2 String"), "Quality", numbered(2))),
    hub=_glue("mrpc", ("sentence1", "sentence2"), ("not_equivalent", "equivalent")),
    metric="f1",
)
_WCM_TASK = Task(
    "wcm",
    "topics of Chinese and Uyghur Wikipedia pages",
    labels=_WCM,
    template="[This is a] {mask} [text.] {text}",
    label_words=_WCM,
    files=lambda data_dir: files.read_wcm(data_dir / "topics/wcm"),
    hub=WcmHub("hfl/wcm-v2"),
    split=draw.two_languages,
    shots=None,
    seeds=(1, 2, 3),
    max_length=256,
    multilingual=True,
)
_TASKS = [
    Task(
        "demo",
        "support messages, model-written and model-labelled",
        labels=_DEMO,
        template="{text} [This is about my] {mask}[.]",
        label_words=("account", "bill", "delivery", "product"),
        files=None,
        hub=None,
    ),
    _SST2,
    replace(
        _SST2,
        name="mr",
        about="sentiment of film critics' snippets",
        files=_csv("mr"),
        hub=Hub("cornell-movie-review-data/rotten_tomatoes", names=("neg", "pos")),
    ),
    replace(
        _SST2,
        name="cr",
        about="sentiment of product reviews",
        files=_csv("cr"),
        hub=Hub("SetFit/CR", "label_text", _POLARITY),
    ),
    Task(
        "subj",
        "opinion or plot summary",
        labels=("subjective", "objective"),
        template="{text} [This is] {mask}[.]",
        label_words=("subjective", "objective"),
        files=_csv("subj"),
        hub=Hub("SetFit/subj", "label_text", ("subjective", "objective")),
    ),
    Task(
        "trec",
        "the kind of answer that a question wants",
        labels=("description", "entity", "abbreviation", "human", "location", "number"),
        template="{mask}[:] {text}",
        label_words=("Description", "Entity", "Expression", "Human", "Location", "Number"),
        files=_csv("trec", classes=6),
        hub=Hub("SetFit/TREC-QC", "label_coarse_original", ("DESC", "ENTY", "ABBR", "HUM", "LOC", "NUM")),
    ),
    _MNLI,
    replace(
        _MNLI,
        name="snli",
        about="inference between image captions",
        files=Benchmark("SNLI", _NLI_FORMAT),
        hub=Hub("stanfordnlp/snli", names=_NLI, texts=("premise", "hypothesis"), parts=_ON_VALIDATION),
    ),
    Task(
        "qnli",
        "whether a sentence answers a question",
        labels=_ENTAILS,
        template=_MNLI.template,
        label_words=("Yes", "No"),
        files=Benchmark("QNLI", _tsv(("question", "sentence"), "label", _ENTAILS)),
        hub=_glue("qnli", ("question", "sentence"), _ENTAILS),
    ),
    _MRPC,
    replace(
        _MRPC,
        name="qqp",
        about="duplicate questions",
        labels=("different", "duplicate"),
        files=Benchmark("QQP", _tsv(("question1", "question2"), "is_duplicate", numbered(2))),
        hub=_glue("qqp", ("question1", "question2"), ("not_duplicate", "duplicate")),
    ),
    _raft(
        "overruling",
        "whether a court's sentence overrules a case",
        ("not_overruling", "overruling"),
        "the court overrules an earlier decision.",
        files.read_overruling,
        Hub("nguha/legalbench", "answer", ("No", "Yes"), config="overruling", parts={"pool": "train+test"}),
    ),
    _raft(
        "tc",
        "whether a tweet is a complaint",
        ("no_complaint", "complaint"),
        "this tweet is a complaint.",
        files.read_complaints,
        None,
    ),
    _raft(
        "ade",
        "whether a case report names a drug's adverse effect",
        ("unrelated", "adverse_effect"),
        "a drug caused an adverse effect.",
        files.read_ade,
        Hub(
            "ade-benchmark-corpus/ade_corpus_v2",
            names=("Not-Related", "Related"),
            config="Ade_corpus_v2_classification",
            parts={"pool": "train"},
        ),
    ),
    _WCM_TASK,
    replace(
        _WCM_TASK,
        name="sib200",
        about="topics of Chinese and Uyghur sentences",
        labels=_SIB200,
        label_words=("science", *_SIB200[1:]),
        files=lambda data_dir: files.read_sib200(data_dir, _SIB200),
        hub=Hub(
            "Davlan/sib200",
            "category",
            _SIB200,
            parts={language: f"{language}/train+validation+test" for language in ("zho_Hans", "uig_Arab")},
        ),
        split=draw.translations,
    ),
    Task(
        "goemotions",
        "the emotions in a Reddit comment, several at once",
        labels=_EMOTIONS,
        template="{text} [The feeling here is] {mask}[.]",
        label_words=_EMOTIONS,
        files=files.read_goemotions,
        hub=Hub("google-research-datasets/go_emotions", "labels", _EMOTIONS, config="simplified"),
        shots=4,
        metric="macro_f1",
        multilabel=True,
    ),
]
TASKS = {task.name: task for task in _TASKS}


def get_task(name: str) -> Task:
    if name not in TASKS:
        raise unknown_name("task", name, TASKS)
    return TASKS[name]
