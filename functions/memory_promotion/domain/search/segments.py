"""Splits a long memory into segments that are embedded separately.

An embedder truncates a long text, and the vector of a text on many topics is close to none of them.
"""

from collections.abc import Iterator

from memory_promotion.text.sentences import find_sentence_spans, find_word_spans

# The index `documents_without_segments` and the routine `list_unsegmented_memories` use the same value.
MAX_UNSEGMENTED_BYTES = 500
# A token is at least one byte, so a segment fits an embedder that reads only 256 tokens.
MAX_SEGMENT_BYTES = 250
# The vectors of this many segments fit in one Data API request, even with 2,000 dimensions.
MAX_SEGMENT_COUNT = 128


def is_segmentation_needed(text: str) -> bool:
    return len(text.encode()) > MAX_UNSEGMENTED_BYTES


def split_segments(text: str) -> list[str]:
    """Return the distinct sentences of `text`, joined only as far as MAX_SEGMENT_COUNT requires.

    One unrelated sentence in a segment can halve its similarity to a query.
    """
    pieces = list(dict.fromkeys(_split_pieces(text)))
    segments = pieces
    for target_bytes in range(25, MAX_SEGMENT_BYTES + 1, 25):
        if len(segments) <= MAX_SEGMENT_COUNT:
            break
        segments = _join_pieces(pieces, target_bytes)
    return segments


def _join_pieces(pieces: list[str], target_bytes: int) -> list[str]:
    segments: list[str] = []
    for piece in pieces:
        if segments and len(f"{segments[-1]} {piece}".encode()) <= target_bytes:
            segments[-1] += f" {piece}"
        else:
            segments.append(piece)
    return segments


def _split_pieces(text: str) -> Iterator[str]:
    """Yield each sentence of `text`. A sentence over MAX_SEGMENT_BYTES is split at word boundaries."""
    for span in find_sentence_spans(text):
        sentence = text[span.start : span.end]
        start = 0
        for word in find_word_spans(sentence):
            if len(sentence[start : word.end].encode()) > MAX_SEGMENT_BYTES:
                yield sentence[start : word.start].rstrip()
                start = word.start
        yield sentence[start:]
