"""Directives are policies and preferences: keyed texts that are included in every prompt they apply to."""

import re
from enum import StrEnum


class DirectiveKind(StrEnum):
    POLICY = "policy"
    PREFERENCE = "preference"


# A set is the directives with the same kind, user and agent. Four sets of each kind can apply to a request,
# and these limits keep all eight within the size limit of one database result.
MAX_DIRECTIVES_PER_SET = 100
MAX_BYTES_PER_SET = {DirectiveKind.POLICY: 32_000, DirectiveKind.PREFERENCE: 8_000}

CONTROL_CHARACTER_PATTERN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f]")
