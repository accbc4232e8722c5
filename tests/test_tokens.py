from functools import cache

import pytest
import tiny
from transformers import AutoTokenizer

from trainables.classifier import Classifier
from trainables.errors import InputError
from trainables.template import Part, parse_template
from trainables.tokens import NO_SLOT, Layout

TOKENIZERS = ["FacebookAI/roberta-base", "distilbert/distilbert-base-uncased", "FacebookAI/xlm-roberta-base"]
pretrained = cache(AutoTokenizer.from_pretrained)


def layout(name, template="{text} [It was] {mask}[.]", words=("terrible", "great"), max_length=32):
    return Layout(pretrained(name), template, words, max_length)


def test_template_parts():
    assert parse_template(r"Q: {text} [It was]  {mask}[.] \[1\]") == [
        Part("words", "", "Q:"),
        Part("text", " "),
        Part("soft", " ", "It was"),
        Part("mask", "  "),
        Part("soft", "", "."),
        Part("words", " ", "[1]"),
    ]


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{text} It was", r"needs \{mask\} exactly once"),
        ("{text} {mask} {text}", r"needs \{text\} exactly once"),
        ("{text} {MASK}", "Did you mean 'mask'"),
        ("{text} [It was {mask}", r"Unmatched '\[' at character 8"),
    ],
)
def test_bad_templates(template, message):
    with pytest.raises(InputError, match=message):
        parse_template(template)


@pytest.mark.parametrize("name", TOKENIZERS)
@pytest.mark.parametrize(
    "template", ["{text} [It was] {mask}[.]", "{mask}[:] {text}", "A {mask} review, {text}!"]
)
def test_a_row_with_its_label_word_is_the_sentence_as_normally_tokenised(name, template):
    built, text = layout(name, template, words=("bad", "good")), "A warm film about naïve friends"
    [row] = built.encode([text])
    filled = [*row.ids[: row.mask_at], *built.label_ids[1], *row.ids[row.mask_at + 1 :]]
    sentence = template.replace("[", "").replace("]", "").format(text=text, mask="good")
    assert filled == pretrained(name)(sentence)["input_ids"]
    assert row.ids[row.slots != NO_SLOT].tolist() == built.soft_ids


@pytest.mark.parametrize("name", TOKENIZERS)
@pytest.mark.parametrize(
    "text", ["word " * 5000, "", " \n", "a <mask> b [MASK] </s> [SEP] <pad> {mask} {} [x]"]
)
def test_no_text_disturbs_the_template(name, text):
    built, tokenizer = layout(name), pretrained(name)
    [row], [bare] = built.encode([text]), built.encode([""])
    assert len(row.ids) <= 32
    assert row.ids[row.mask_at] == tokenizer.mask_token_id
    assert [token for i, token in enumerate(row.ids) if i not in row.text_at] == bare.ids.tolist()
    assert not set(row.ids[row.text_at]) & (set(tokenizer.all_special_ids) - {tokenizer.unk_token_id})


def test_a_label_of_several_tokens_keeps_them_all():
    built = layout(TOKENIZERS[0], words=("unwatchably dull", "great"))
    assert [built.tokenizer.decode(ids) for ids in built.label_ids] == [" unwatchably dull", " great"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("Good", "good"), "same tokens"),
        (("not bad", "bad not"), "same tokens"),
        (("☃", "a"), "cannot spell"),
    ],
)
def test_label_words_that_cannot_work(words, message):
    with pytest.raises(InputError, match=message):
        layout(TOKENIZERS[1], words=words)


def test_a_template_must_leave_room_for_text():
    with pytest.raises(InputError, match="leaves none"):
        layout(TOKENIZERS[0], "{text} a b c d e f g {mask}", max_length=8)


@pytest.mark.parametrize(("kind", "longest"), [("roberta", 38), ("bert", 40), ("mpnet", 38)])
def test_rows_are_cut_to_the_positions_that_the_model_has(kind, longest):
    classifier = Classifier(tiny.backbone(kind, max_position_embeddings=40), tiny.config(), "fp32")
    assert len(classifier.encode(("film " * 99,))[0].ids) == longest
    assert classifier.predict(("film " * 99,)).shape == (1, 2)
