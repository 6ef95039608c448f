"""Redacts the turns of a run before they are stored."""

from collections.abc import Iterator

from memory_promotion.domain.identity import Access
from memory_promotion.domain.trace import Turn
from memory_promotion.repositories.runs import RunRepository
from memory_promotion.services.label_limit import check_label_count
from memory_promotion.services.ports import Ports

# The scanner searches only this many characters of a reply to a request for a credential.
MAX_REPLY_LENGTH = 300


def redact_run(ports: Ports, access: Access, turns: list[Turn]) -> list[Turn]:
    """Mask the credentials in `turns`.

    The first turn may answer a request for a credential that ended an earlier trace of the run.
    """
    check_label_count(ports.credentials, list(_iterate_texts(turns)), "messages")
    first_turns = [
        turn.model_copy(update={"text": turn.text[:MAX_REPLY_LENGTH]})
        for turn in turns[:1]
        if turn.role == "user"
    ]
    may_be_reply = ports.credentials.redact_turns(first_turns, follows_request=True) != (
        ports.credentials.redact_turns(first_turns)
    )
    follows_request = may_be_reply and RunRepository(ports.database, access).has_credential_request()
    return ports.credentials.redact_turns(turns, follows_request)


def _iterate_texts(turns: list[Turn]) -> Iterator[str]:
    for turn in turns:
        yield from filter(None, (turn.text, turn.speaker, turn.call_id))
        for call in turn.calls:
            yield from filter(None, (call.call_id, call.name, call.arguments))


def has_trailing_credential_request(ports: Ports, turns: list[Turn]) -> bool:
    last_text = next((turn.text for turn in reversed(turns) if turn.role != "tool" and turn.text), "")
    return ports.credentials.is_credential_request(last_text)
