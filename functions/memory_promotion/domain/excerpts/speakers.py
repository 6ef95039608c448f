"""Matches the speaker names of a run against its `userId`."""

import re
import unicodedata
from collections.abc import Collection
from enum import IntEnum
from functools import lru_cache

MAX_SPEAKER_LENGTH = 64

_GENERIC_NAME = re.compile(
    r"(?:end|human)?(?:user|human)(?:proxy(?:agent)?)?|usr|customer|client|member|guest|me|you"
)
_AGENT_NAME = re.compile(r"(?:agent|assistant|(?:\b|chat)bot)\Z")
# Words of an id or a display name that are not a person's name.
_LABEL = re.compile(
    rf"{_GENERIC_NAME.pattern}|uid|id|acct|account|cus|o?auth|google|github|slack|discord|telegram|default"
    r"|test|demo|admin|root|owner|local|main|dev|anon|anonymous|info|mail|hello|contact|mrs?|ms|dr|prof"
)
_HEXADECIMAL = re.compile(r"[a-f]*\d[a-f\d]*")
_NUMBER = re.compile(r"\d+")
# A serial number in an id, as in `conv-26` or `emp1234`. The id's word may then be a prefix that all ids
# share, and not a name.
_SERIAL_NUMBER = re.compile(r"\d{3}|(?<![^\W_])\d")
_MIN_NAME_LENGTH = 3
# A longer word in an id is more likely a handle, such as `stargazing`, than a given name.
_MAX_GIVEN_NAME_LENGTH = 9
# English given names with the short forms that share no prefix with them.
_NICKNAME_GROUPS = (
    "robert bob bobby|william bill billy liam|richard dick rick|edward ned ted eddie|theodore ted teddy"
    "|james jim jimmy jamie|john jack jon|joseph joe|michael mike mick|margaret peggy meg maggie"
    "|elizabeth betty betsy libby lizzie|katherine catherine kate katie kathy|charles chuck|henry hank harry"
    "|anthony tony|thomas tom tommy|andrew andy|nicholas nick|stephen steve|david dave|rebecca becky"
    "|alexander alexandra sasha sandy|sarah sally|susan sue|jacob jake|lawrence larry"
)
_NICKNAMES = tuple(frozenset(group.split()) for group in _NICKNAME_GROUPS.split("|"))


class NameMatch(IntEnum):
    # Another person or an agent: `Ben` for `ada`, or `u-18` for `u-17`.
    DIFFERENT = 0
    # The name differs from the id, but may still be the user's display name: `Robert` for `bob`.
    POSSIBLE = 1
    # The id or the name is opaque, so they cannot be compared.
    UNKNOWN = 2
    # The name is a role label, such as `user` or `user_proxy`.
    GENERIC = 3
    # The id derives from the name: `Ada Lovelace` for `ada`, `ada.l@example.com`, `adalovelace` or
    # `alovelace7`.
    DISPLAY_NAME = 4
    EXACT = 5


def find_user_speakers(speakers: Collection[str | None], user_id: str | None) -> set[str | None]:
    """Return the `speakers` that are the user `user_id`. None stands for a message without a name."""
    if not user_id:
        return set(speakers)
    matches = {speaker: match_name(speaker, user_id) for speaker in speakers if speaker}
    best_match = max(matches.values(), default=NameMatch.DIFFERENT)
    if best_match < NameMatch.GENERIC:
        is_sole_speaker = len(speakers) == 1 and best_match is not NameMatch.DIFFERENT
        return set(speakers) if is_sole_speaker else {None}
    best_speakers = [speaker for speaker, match in matches.items() if match is best_match]
    if best_match is NameMatch.GENERIC and len(best_speakers) > 1:
        return {"user"} if "user" in best_speakers else {None}
    if best_match is NameMatch.DISPLAY_NAME and not _is_one_person(best_speakers):
        return {None}
    # If another named speaker is present, a message without a name may be theirs, so None is excluded.
    return {*best_speakers, None} if len(best_speakers) == len(matches) else {*best_speakers}


def is_verified_speaker(speaker: str | None, user_id: str | None) -> bool:
    """Return whether `speaker` is certain to be the user, even if the run has other speakers."""
    return not (speaker and user_id) or match_name(speaker, user_id) >= NameMatch.GENERIC


@lru_cache(maxsize=256)
def match_name(speaker: str, user_id: str) -> NameMatch:
    speaker = speaker.strip().casefold()[:MAX_SPEAKER_LENGTH].removeprefix("@")
    user_id = user_id.casefold()[:MAX_SPEAKER_LENGTH].removeprefix("@")
    local_part = user_id.partition("@")[0]
    if speaker in (user_id, local_part):
        return NameMatch.EXACT
    if _GENERIC_NAME.fullmatch(re.sub(r"[\W_]", "", speaker)):
        return NameMatch.GENERIC
    is_sibling_id = _NUMBER.sub("0", speaker) == _NUMBER.sub("0", user_id)
    if is_sibling_id or _AGENT_NAME.search(speaker.replace("_", " ")):
        return NameMatch.DIFFERENT
    speaker_words = _split_name(speaker)
    id_words = _split_name(user_id)
    if speaker_words and id_words and _is_display_name(speaker_words, id_words):
        return NameMatch.DISPLAY_NAME
    if not speaker_words or all(len(word) < _MIN_NAME_LENGTH for word in id_words):
        return NameMatch.UNKNOWN
    is_personal_id = len(id_words[0]) <= _MAX_GIVEN_NAME_LENGTH and not _SERIAL_NUMBER.search(local_part)
    if is_personal_id and not _can_be_same_name(speaker_words[0], id_words[0]):
        return NameMatch.DIFFERENT
    return NameMatch.POSSIBLE


def _is_display_name(speaker_words: list[str], id_words: list[str]) -> bool:
    first_name = speaker_words[0]
    last_name = speaker_words[-1]
    spellings = {"".join(speaker_words), first_name[0] + last_name}
    if len(speaker_words) > 1:
        spellings |= {first_name + last_name[0], last_name + first_name[0], last_name + first_name}
    if not spellings.isdisjoint([*id_words, "".join(id_words)]):
        return True
    # The names must share a word, and each word of `shorter_name` must match a word or an initial of
    # `longer_name`. So `eve.smith` matches "Eve S." and "Smith, Eve", but not "Eve Jones" or "Ben Smith".
    shorter_name, longer_name = sorted([speaker_words, id_words], key=len)
    return not set(speaker_words).isdisjoint(id_words) and all(
        any(word in (other_word, other_word[0]) or word[0] == other_word for other_word in longer_name)
        for word in shorter_name
    )


def _can_be_same_name(given_name: str, id_word: str) -> bool:
    """Return whether `given_name` and `id_word` may be one name, allowing for short forms and scripts."""
    return (
        given_name[:_MIN_NAME_LENGTH] == id_word[:_MIN_NAME_LENGTH]
        or given_name in id_word
        or id_word in given_name
        or given_name.isascii() != id_word.isascii()
        or any({given_name, id_word} <= group for group in _NICKNAMES)
    )


def _is_one_person(speakers: list[str]) -> bool:
    """Return whether all `speakers` are forms of the longest name, as "Eve S." is of "Eve Smith"."""
    names = [_split_name(speaker) for speaker in speakers]
    longest_name = max(names, key=lambda words: len("".join(words)))
    return all(_is_display_name(longest_name, name) for name in names)


def _split_name(name: str) -> list[str]:
    """Return the words of `name` without accents, labels, numbers, hashes and an email domain."""
    local_part = unicodedata.normalize("NFKD", name.lstrip("@").partition("@")[0].casefold())
    tokens = re.findall(r"[^\W_]+", "".join(char for char in local_part if not unicodedata.combining(char)))
    words = (token.rstrip("0123456789") for token in tokens if not _HEXADECIMAL.fullmatch(token))
    return [word for word in words if word.isalpha() and not _LABEL.fullmatch(word)]
