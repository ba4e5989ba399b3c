import pytest

from toolpulse.answers.marks import Mark, is_garbled, marks, script
from toolpulse.answers.templates import short_text, template


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Back in 5 minutes", "Back in 1,200 minutes"),
        ("Ticket 9f3a-77c1 was refused", "Ticket AB12 was refused"),
        ("Cannot open /srv/a.txt now", "Cannot open notes.md now"),
        ("Nothing for 'x' here", "Nothing for 'two words' here"),
        ("No result for tides today", "No result for salt marsh today"),
        ("没有找到潮汐表的结果", "没有找到盐沼泽地的结果"),
    ],
)
def test_numbers_ids_paths_and_arguments_do_not_change_a_template(first, second):
    assert (
        template(first, {"q": ["tides", "潮汐表"]})
        == template(second, {"q": ["salt marsh", "盐沼泽地"]})
        != ()
    )


def test_other_words_make_another_template_and_data_alone_makes_none():
    assert template("Order 5 was sent", {}) != template("Order 5 was lost", {})
    assert template("2499.0", {}) == template("/srv/a.txt", {}) == ()


def test_only_a_message_is_a_short_text():
    assert short_text({"error": {"code": 7, "message": "Slow down"}}) == "Slow down"
    assert short_text({"id": 123456, "name": "Ann Lee", "plan": "team"}) is None
    assert short_text("word " * 300) is short_text(" ") is short_text(list(range(50))) is None


def test_marks_are_labels_keys_headings_and_tags_but_not_addresses_or_times():
    text = "## Results 3\n1. **Due date**: 12:30\nhttps://a.example\n{'rank': 1} <item> size=4 | Owner: x"
    assert marks(text) == [
        Mark("heading", "Results"),
        Mark("label", "Due date"),
        Mark("key", "rank"),
        Mark("tag", "item"),
        Mark("key", "size"),
        Mark("label", "Owner"),
    ]
    assert marks(text.replace(" size=4", " [size=4]")) == [
        mark for mark in marks(text) if mark.name != "size"
    ]
    assert marks("size=4") == [Mark("key", "size")]


@pytest.mark.parametrize(
    "text", ["Déjà vu, à « São Paulo »", "Привет, как дела", "今日はいい天気ですね", "it\u2019s"]
)
def test_text_is_garbled_only_once_it_was_decoded_wrongly(text):
    assert not is_garbled(text)
    assert is_garbled(text.encode().decode("latin-1")) and is_garbled(
        text.encode().decode("cp1252", "replace")
    )


def test_a_script_is_told_among_latin_addresses():
    assert script("Погода в Москве сегодня https://example.com") == "Cyrillic"
    assert (script("Café au lait"), script("12 + 30")) == ("Latin", None)
