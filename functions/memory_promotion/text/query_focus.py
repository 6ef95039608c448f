"""Separates the request in a long message from the text that was pasted around it."""

import re

from memory_promotion.text.sentences import count_words, is_question, split_sentences

# A query of up to this many words is embedded in full.
MAX_PLAIN_QUERY_WORDS = 80
# Only this many characters at each end of the query are searched for the request.
_EDGE_LENGTH = 1_000
_MAX_SENTENCE_LENGTH = 300
_REQUEST_CUE = re.compile(r"\b(?:me|my|please)\b", re.IGNORECASE)


def find_query_focus(query: str) -> str:
    """Return the request in `query`, or all of `query` if it has at most `MAX_PLAIN_QUERY_WORDS` words.

    The request is the questions near either end. Without a question, it is whichever of the first and last
    sentences matches `_REQUEST_CUE`, or else both.
    """
    if count_words(query[: 4 * _EDGE_LENGTH]) <= MAX_PLAIN_QUERY_WORDS:
        return query
    head = [
        sentence[:_MAX_SENTENCE_LENGTH] for sentence in split_sentences(query.lstrip()[:_EDGE_LENGTH])[:2]
    ]
    tail = [
        sentence[-_MAX_SENTENCE_LENGTH:] for sentence in split_sentences(query.rstrip()[-_EDGE_LENGTH:])[-3:]
    ]
    questions = [sentence for sentence in head + tail if is_question(sentence)]
    edges = [head[0], tail[-1]]
    requests = [sentence for sentence in edges if _REQUEST_CUE.search(sentence)]
    return "\n".join(dict.fromkeys(questions or requests or edges))
