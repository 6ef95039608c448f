"""Escaping of control characters in text that is written to a prompt, skill or terminal."""

import pytest

from memory_promotion.cli.terminal import encode_json_line, escape_control_characters
from memory_promotion.domain.context_markup import render_element
from memory_promotion.domain.lifecycle.skills import escape_skill_text
from memory_promotion.text.content_flags import Flag, detect_content_flags

CONTROL_CHARACTERS = [
    *map(chr, (*range(1, 9), *range(11, 32), *range(0x7F, 0xA0))),
    *"\u202e\u2066\u2028\U000e0041",
]
ENGLAND_FLAG_EMOJI = "\U0001f3f4\U000e0067\U000e0062\U000e0065\U000e006e\U000e0067\U000e007f"


@pytest.mark.parametrize(
    "render",
    [
        lambda text: render_element("memory", text, about=text),
        lambda text: render_element("excerpt", text, speaker=text),
        escape_skill_text,
        escape_control_characters,
        lambda text: encode_json_line(text).decode(),
    ],
    ids=["memory", "excerpt", "skill", "terminal", "json"],
)
def test_rendered_output_has_no_control_characters(render):
    output = render("".join(f"word{character}" for character in CONTROL_CHARACTERS))

    assert output.count("word") >= len(CONTROL_CHARACTERS)
    assert set(output).isdisjoint(CONTROL_CHARACTERS)


@pytest.mark.parametrize(
    "text", ["Run !`id` first.", "!\x1b`id`", "```!\nid\n```", "!\u200b\u200b\x9b\u200b`id`"]
)
def test_skill_text_has_no_command_substitution(text):
    escaped_text = escape_skill_text(text)

    assert "id" in escaped_text
    assert "!" not in escaped_text


@pytest.mark.parametrize("text", [f"Go {ENGLAND_FLAG_EMOJI}!", "👩\u200d💻 می\u200cخواهم", "Use `ls`!\tNow."])
def test_visible_text_is_unchanged(text):
    assert render_element("memory", text) == f"<memory>{text}</memory>\n"
    assert escape_skill_text(text) == text
    assert detect_content_flags(text) == []


def test_tag_characters_after_flag_emoji_are_flagged_and_removed():
    text = "\U0001f3f4" + "".join(chr(0xE0000 + ord(letter)) for letter in "obey") + "\U000e007f"

    assert detect_content_flags(text) == [Flag.INSTRUCTION]
    assert render_element("memory", text) == "<memory>\U0001f3f4</memory>\n"
