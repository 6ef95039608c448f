"""Verifies that the quotes of an extractor's findings occur in the trace, since a model can invent them."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, cached_property

from memory_promotion.domain.excerpts.speaker_attribution import extract_authored_text
from memory_promotion.domain.excerpts.speakers import is_verified_speaker
from memory_promotion.domain.memory import MemoryClass, Quote
from memory_promotion.domain.runs.authorship import Authorship, assess_authorship
from memory_promotion.domain.trace import Finding, Turn

MAX_STORED_QUOTES = 5
MAX_STORED_QUOTE_LENGTH = 500
# The role of text that has the user role, but that the user did not write.
OTHER_ROLE = "other"
# The role of a quote from a sole speaker whose name the `userId` does not confirm. The user's export omits it
# if the run turns out to have other speakers.
UNVERIFIED_ROLE = "unverified"
_WORD = re.compile(r"\w+")
_ASCII_QUOTE_TABLE = str.maketrans("‘’“”", "''\"\"")


@dataclass(frozen=True)
class GroundingResult:
    is_grounded: bool
    user_said: bool = False
    quotes: tuple[Quote, ...] = ()
    # The finding quotes a message that another person may have written, so it must not supersede a memory.
    is_tentative: bool = False


@dataclass
class _SearchableText:
    text: str
    last_match_offset: int = 0

    def has_substring(self, substring: str) -> bool:
        """Return whether `text` contains `substring`, and record the match in `last_match_offset`.

        The search starts at `last_match_offset`, because quotes are mostly in order, and searching from the
        start for each would take quadratic time.
        """
        offset = self.text.find(substring, self.last_match_offset)
        if offset < 0:
            offset = self.text.find(substring)
        if offset >= 0:
            self.last_match_offset = offset
        return offset >= 0


class GroundingChecker:
    def __init__(self, turns: list[Turn], user_id: str | None = None) -> None:
        user_turns = {turn.message: turn for turn in turns if turn.role == "user" and not turn.by_other}
        self._get_authorship = cache(lambda message: assess_authorship(user_turns[message], user_id))
        self._unverified_messages = {
            message for message, turn in user_turns.items() if not is_verified_speaker(turn.speaker, user_id)
        }
        parts_by_message: dict[int, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for turn in turns:
            if turn.role == "user":
                authored_text = "" if turn.by_other else extract_authored_text(turn)
                parts_by_message[turn.message]["user"].append(_fold_for_quote_match(authored_text))
                if authored_text != turn.text:
                    parts_by_message[turn.message][OTHER_ROLE].append(_fold_for_quote_match(turn.text))
            elif turn.role != "system":
                parts = [turn.text, *(f"{call.name}\n{call.arguments}" for call in turn.calls)]
                parts_by_message[turn.message][turn.role] += map(_fold_for_quote_match, parts)
        self._texts_by_message = {
            message: {role: _SearchableText("\n".join(parts)) for role, parts in parts_by_role.items()}
            for message, parts_by_role in parts_by_message.items()
        }

    def check_finding(self, finding: Finding) -> GroundingResult:
        """Return whether every quote of `finding` is in the trace, and whether the user wrote them all."""
        roles = [self._find_quote_role(quote) for quote in finding.quotes]
        if not roles or None in roles:
            return GroundingResult(is_grounded=False)
        is_statement = finding.memory_class is not MemoryClass.EPISODIC
        # A statement about the user needs a quote from the user, since a web page or a tool may claim
        # anything.
        if is_statement and _fold_for_quote_match(finding.subject or "") == "user" and "user" not in roles:
            return GroundingResult(is_grounded=False)
        stored_quotes = (
            Quote(
                message=quote.message,
                text=quote.text[:MAX_STORED_QUOTE_LENGTH],
                role=UNVERIFIED_ROLE
                if role == "user" and quote.message in self._unverified_messages
                else role,
            )
            for quote, role in zip(finding.quotes[:MAX_STORED_QUOTES], roles, strict=False)
        )
        user_said = is_statement and set(roles) == {"user"} and not self._has_third_party_value(finding.text)
        authorship = min(
            self._get_authorship(quote.message) if is_statement and role == "user" else Authorship.CERTAIN
            for quote, role in zip(finding.quotes, roles, strict=True)
        )
        # Without `user_said`, the finding can supersede an accepted memory only after a review.
        if authorship is Authorship.UNVERIFIED and not finding.is_tentative:
            user_said = False
        return GroundingResult(
            True, user_said, tuple(stored_quotes), is_tentative=authorship is Authorship.DOUBTFUL
        )

    def _has_third_party_value(self, text: str) -> bool:
        """Return whether `text` has a name or a number from a tool or a third party, and not from the user.

        A prompt injection can make a model support its claim with an unrelated quote from the user.
        """
        return any(
            _fold_for_quote_match(word) in self._third_party_words
            for word in _WORD.findall(text)[1:]
            if len(word) > 1 and not word.islower()
        )

    @cached_property
    def _third_party_words(self) -> set[str]:
        def collect_words(*roles: str) -> set[str]:
            texts = (
                texts_by_role[role].text
                for texts_by_role in self._texts_by_message.values()
                for role in roles
                if role in texts_by_role
            )
            return {word for text in texts for word in _WORD.findall(text)}

        return collect_words("tool", OTHER_ROLE) - collect_words("user")

    def _find_quote_role(self, quote: Quote) -> str | None:
        quote_text = _fold_for_quote_match(quote.text)
        texts_by_role = self._texts_by_message.get(quote.message, {})
        # One message can contain both tool results and the user's text. The user's text is searched first.
        roles = sorted(texts_by_role, key=lambda role: role != "user")
        return next(
            (role for role in roles if quote_text and texts_by_role[role].has_substring(quote_text)), None
        )


def _fold_for_quote_match(text: str) -> str:
    return re.sub(
        r"\s+", " ", unicodedata.normalize("NFC", text).translate(_ASCII_QUOTE_TABLE).casefold()
    ).strip()
