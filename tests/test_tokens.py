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
    return Layout(pretrained(name), template, words, max_length, soft_words=True)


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
        ("It was {mask}", r"needs \{text\}"),
        ("{text} {mask} {text}", r"\{text\} only once"),
        ("{text:lowr} {mask}", "Did you mean 'lower'"),
        ("{text} {mask:lower}", "Only a text slot"),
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


@pytest.mark.parametrize("name", TOKENIZERS)
def test_pairs_are_edited_and_joined_as_the_template_says(name):
    tokenizer, pair = pretrained(name), ("A dog runs!", "It moves.")
    [row] = layout(name, "{text:bare}[?] {mask}[,] {text2:lower}", ("No", "Yes")).encode([pair])
    assert tokenizer.decode(row.ids[row.text_at]).strip().lower() == "a dog runs it moves."
    assert row.ids[row.mask_at] == tokenizer.mask_token_id
    assert row.ids[row.mask_at + 2 :].tolist() == tokenizer(" it moves.")["input_ids"][1:]

    [row], stock = layout(name, "{text}{sep}{text2}").encode([pair]), tokenizer(*pair)
    assert row.ids.tolist() == stock["input_ids"]
    assert row.segments.tolist() == stock.get("token_type_ids", [0] * len(row.ids))


@pytest.mark.parametrize(("lengths", "kept"), [((50, 3), (10, 3)), ((3, 50), (3, 10)), ((40, 50), (6, 7))])
def test_the_longer_text_of_a_pair_is_cut_first(lengths, kept):
    built = Layout(tiny.tokenizer(), "{text} {mask} {text2}", ("dull", "fun"), 16)
    [row] = built.encode([("film " * lengths[0], "cast " * lengths[1])])
    expected = ["<s>", *["film"] * kept[0], "<mask>", *["cast"] * kept[1], "</s>"]
    assert built.tokenizer.convert_ids_to_tokens(row.ids) == expected
    assert row.mask_at == 1 + kept[0]


@pytest.mark.parametrize(("virtual", "room"), [(1, 253), (202, 253), (400, 109)])
def test_virtual_tokens_take_no_room_from_the_text_until_positions_run_out(virtual, room):
    built = Layout(tiny.tokenizer(), "{virtual} {mask} {text}", ("dull", "fun"), 256, 512, False, virtual)
    [row] = built.encode(["film " * 999])
    assert len(row.text_at) == room
    assert row.slots[1 : virtual + 1].tolist() == list(range(virtual))
    assert built.tokenizer.pad_token_id not in row.ids


@pytest.mark.parametrize("name", [TOKENIZERS[0], TOKENIZERS[2]])
@pytest.mark.parametrize("template", ["这是{mask}新闻。{text}", "This is a {mask} text. {text}"])
def test_label_words_in_any_script(name, template):
    words = ("体育", "ساياھەت", "политика")
    built = layout(name, template, words, max_length=64)
    assert tuple(built.tokenizer.decode(ids).strip() for ids in built.label_ids) == words
