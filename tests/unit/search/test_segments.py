"""Splitting of long texts into segments for embedding."""

from hypothesis import given, settings
from hypothesis import strategies as st

from memory_promotion.domain.search.segments import MAX_SEGMENT_BYTES, MAX_SEGMENT_COUNT, split_segments

PARTS = st.sampled_from(
    ["Done. ", "a b c ", "記憶", "。", "\n", "x" * 300, "😀" * 30, "Ещё раз. ", " " * 300]
)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(PARTS, min_size=1, max_size=40))
def test_segments_fit_byte_limit_and_cover_text(parts):
    text = "".join(f"{part}{index} " for index, part in enumerate(parts))

    segments = split_segments(text)

    assert all(0 < len(segment.encode()) <= MAX_SEGMENT_BYTES for segment in segments)
    assert set("".join(text.split())) == set("".join("".join(segments).split()))


def test_segments_preserve_word_order():
    text = " ".join(f"Item {index} is in stock." for index in range(300))

    segments = split_segments(text)

    assert " ".join(segments) == text
    assert len(segments) <= MAX_SEGMENT_COUNT
