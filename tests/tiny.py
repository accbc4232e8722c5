"""Tiny random models and rows. Like the training loop, this needs only torch, transformers and pydantic."""

import string

import numpy as np
import torch
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
from transformers import AutoConfig, AutoModelForMaskedLM, PreTrainedTokenizerFast

from trainables import storage
from trainables.backbone import Backbone
from trainables.card import CARD, Card
from trainables.config import TrialConfig
from trainables.export import save_classifier
from trainables.loop import Training
from trainables.rows import Rows
from trainables.trial import Trial

CUES = [["dull", "awful", "boring"], ["fun", "superb", "lovely"], ["plain", "okay", "usual"]]
FILLERS = ["the", "film", "story", "cast", "music", "very", "quite", "and", "so", "this", "is", "a"]
_WORDS = [*FILLERS, *(cue for cues in CUES for cue in cues), "it", "was", "terrible", "great", "fine"]

_SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 48}
_PARTICULARS = {
    "distilbert": {"hidden_dim": 48},
    "modernbert": {
        "local_attention": 8,
        "global_attn_every_n_layers": 2,
        "cls_token_id": 0,
        "sep_token_id": 2,
    },
    "albert": {"embedding_size": 16},
    "electra": {"embedding_size": 16},
    "deberta-v2": {"legacy": False, "relative_attention": True},
    "mobilebert": {"embedding_size": 16, "true_hidden_size": 16, "intra_bottleneck_size": 16},
    "longformer": {"attention_window": 8},
    "rembert": {"input_embedding_size": 16, "output_embedding_size": 24},
}


def tokenizer():
    characters = string.ascii_lowercase + string.digits + string.punctuation
    tokens = [
        "<s>",
        "<pad>",
        "</s>",
        "<unk>",
        "<mask>",
        *_WORDS,
        *characters,
        *(f"##{c}" for c in characters),
    ]
    vocabulary = {token: i for i, token in enumerate(dict.fromkeys(tokens))}
    core = Tokenizer(models.WordPiece(vocabulary, unk_token="<unk>"))
    core.normalizer = normalizers.Lowercase()
    core.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    core.post_processor = processors.TemplateProcessing(
        "<s> $A </s>", "<s> $A </s> $B:1 </s>:1", special_tokens=[("<s>", 0), ("</s>", 2)]
    )
    names = {"cls": "<s>", "pad": "<pad>", "sep": "</s>", "unk": "<unk>", "mask": "<mask>"}
    return PreTrainedTokenizerFast(tokenizer_object=core, **{f"{k}_token": v for k, v in names.items()})


def model(kind="roberta", seed=0, **overrides):
    torch.manual_seed(seed)
    settings = {
        **_SIZES,
        **_PARTICULARS.get(kind, {}),
        "vocab_size": len(tokenizer()),
        "max_position_embeddings": 514,
        "initializer_range": 0.1,
        "pad_token_id": 1,
        "bos_token_id": 0,
        "eos_token_id": 2,
    }
    built = AutoModelForMaskedLM.from_config(AutoConfig.for_model(kind, **settings | overrides))
    with torch.no_grad():  # these start at zero, unlike in a pretrained model, which would hide mistakes
        built.get_input_embeddings().weight[1].normal_(std=0.1)
        for name, parameter in built.named_parameters():
            if name.endswith("bias"):
                parameter.normal_(std=0.05)
    return built.eval()


def backbone(kind="roberta", device="cpu", **overrides):
    return Backbone(model(kind, **overrides), tokenizer(), torch.device(device))


def save_model(folder, seed=0):
    model(seed=seed).save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return folder


def rows(count, seed=0, classes=2, longest=12):
    """Texts of filler words and one cue that gives the label away."""
    rng = np.random.default_rng(seed)
    labels = tuple(i % classes for i in range(count))
    words = ([*rng.choice(FILLERS, rng.integers(2, longest)), rng.choice(CUES[label])] for label in labels)
    return Rows(tuple(" ".join(rng.permutation(text)) for text in words), labels)


def config(**values):
    defaults = {"template": "{text} [It was] {mask}[.]", "label_words": ("terrible", "great"), "lr": 3e-3}
    return TrialConfig(**defaults | values)


def trial(seed=13, precision="fp32", train=None, dev=None, **values):
    return Trial(config(**values), train or rows(16), dev or rows(16, seed=1), seed, "tiny", precision)


def score(labels, logits):
    loss = torch.nn.functional.cross_entropy(torch.tensor(logits).double(), torch.tensor(labels))
    return {"accuracy": float(np.mean(logits.argmax(1) == labels)), "loss": loss.item()}


def train(backbone, trial, scorer=score, **options):
    training = Training(backbone, trial, scorer, **options)
    while not training.done:
        training.advance()
    return training


def export(folder, labels=("bad", "good"), text_columns=("text",), multilabel=False, **values):
    """A briefly trained model, as a sweep would leave it. Returns the classifier that was saved."""
    own = rows(16, classes=len(labels))
    if len(text_columns) == 2:
        own = Rows(tuple((text, "so") for text in own.texts), own.labels)
        values = {"template": "{text} [It was] {mask} {text2}"} | values
    values = {"max_steps": 4, "label_words": ("terrible", "great", "fine")[: len(labels)]} | values
    classifier = train(backbone(), trial(train=own, dev=own, **values)).classifier
    save_classifier(classifier, folder)
    origin = {"key": "", "pretrained": "tiny", "revision": "", "seed": 13, "rows": 16, "updates": 4}
    described = {"labels": labels, "text_columns": text_columns, "multilabel": multilabel}
    card = Card(config=classifier.config, precision="fp32", temperature=2, **described, **origin)
    storage.save(card, folder / CARD)
    return classifier
