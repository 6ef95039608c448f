"""Recognises English greetings, thanks and acknowledgements."""

import re

_COURTESY = re.compile(
    r"(?:hi|hello|hey|there|thanks?|thank you|thx|ok|okay|sure|yes|yeah|yep|no|nope|great|cool|perfect"
    r"|alright|bye|goodbye|ping|pong|test|please|good (?:morning|afternoon|evening|night)|got it|sounds good"
    r"|how are you|so much|very much|a lot|again|you're welcome|no problem|lol"
    r"|for (?:your|the) (?:help|assistance)|have a (?:good|great|nice) (?:day|one)|take care)\b|\W+",
    re.IGNORECASE,
)


def is_small_talk(text: str) -> bool:
    offset = 0
    while match := _COURTESY.match(text, offset):
        offset = match.end()
    return offset == len(text)
