"""Finds and redacts credentials, offline and in linear time."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from memory_promotion.adapters.credential_rules.assignments import find_assigned_secrets, find_command_secrets
from memory_promotion.adapters.credential_rules.cards import find_card_numbers
from memory_promotion.adapters.credential_rules.conversations import redact_conversation
from memory_promotion.adapters.credential_rules.credential_requests import find_credential_request
from memory_promotion.adapters.credential_rules.labels import find_labels
from memory_promotion.adapters.credential_rules.masking import mask_spans
from memory_promotion.adapters.credential_rules.patterns import encode_latin1
from memory_promotion.adapters.credential_rules.plain_text import PlainText
from memory_promotion.adapters.credential_rules.prose import find_stated_secrets
from memory_promotion.adapters.credential_rules.tables import find_labelled_cells, find_table_secrets
from memory_promotion.adapters.credential_rules.tokens import TokenDetector
from memory_promotion.domain.trace import REDACTED, Turn
from memory_promotion.text.sentences import Span

_MAX_PASSES = 4
# A label, a separator and a value take at least this many characters: "pw=abcd".
_MIN_TEXT_LENGTH = 7


class CredentialScanner:
    """Recognises provider tokens and card numbers by format, and other secrets by their labels."""

    def __init__(self) -> None:
        self._token_detector = TokenDetector()

    def has_credential(self, text: str) -> bool:
        return any(self._find_secrets(text))

    def redact_text(self, text: str) -> str:
        return self._mask_secrets(text, [])

    def redact_turns(self, turns: Sequence[Turn], follows_request: bool = False) -> list[Turn]:
        return redact_conversation(turns, self._mask_secrets, follows_request)

    def is_credential_request(self, text: str) -> bool:
        request = find_credential_request(text, None)
        return request is not None and request.is_explicit

    def count_labels(self, texts: Iterable[str], max_count: int) -> int:
        """Count the labels in `texts`, such as "password", and their table cells. Stop at `max_count`."""
        count = 0
        for text in texts:
            plain_text = PlainText(text).text
            labels = list(islice(find_labels(plain_text), max_count - count))
            count += len(labels)
            count += sum(1 for _ in islice(find_labelled_cells(plain_text, labels), max_count - count))
            if count == max_count:
                break
        return count

    def _mask_secrets(self, text: str, secrets: list[str]) -> str:
        """Return `text` with its secrets masked, and append the masked values to `secrets`."""
        # Masking one secret can expose another. A text that needs over _MAX_PASSES passes is masked entirely.
        for _ in range(_MAX_PASSES):
            if not (spans := list(self._find_secrets(text))):
                return text
            text = mask_spans(text, spans, secrets)
        return REDACTED

    def _find_secrets(self, text: str) -> Iterator[Span]:
        if len(text) < _MIN_TEXT_LENGTH:
            return
        data = encode_latin1(text)
        yield from self._token_detector.find_tokens(data)
        yield from find_command_secrets(text, data)
        yield from find_assigned_secrets(text, data)
        plain_text = PlainText(text)
        labels = list(find_labels(plain_text.text))
        for span in chain(
            find_card_numbers(plain_text.text),
            find_stated_secrets(plain_text.text, labels),
            find_table_secrets(plain_text.text, labels),
        ):
            if REDACTED[:-1] not in plain_text.text[slice(*span)]:
                yield plain_text.get_original_span(span)
