"""Finds secrets in code, configuration, commands and JSON. These rules match the text before decoding."""

import re
from collections.abc import Iterator

from memory_promotion.adapters.credential_rules.labels import (
    CARD_CODE_PATTERN,
    FOREIGN_PASSWORD_PATTERN,
    KEY_LABEL_PATTERN,
    NON_SECRET_QUALIFIER_PATTERN,
    LabelKind,
)
from memory_promotion.adapters.credential_rules.patterns import compile_latin1
from memory_promotion.adapters.credential_rules.values import (
    PLACEHOLDER_PATTERN,
    SOURCE_CODE_PATTERN,
    has_password_symbols,
    is_opaque,
    is_random_key,
    is_strongly_opaque,
    is_symbolic_name,
)
from memory_promotion.text.sentences import Span

LINE_BREAK_PATTERN = r"(?:\s|\\+[nr])+"
_MAX_RESCAN_LENGTH = 256
_PUNCTUATION = ".,;:?)]}"

_COMMAND_SECRET = (
    r"""(?i):(?:\\*/){2}[^\s:/"\\]*:([^\s/"\\]+)@[\w\[]"""
    r"""|authorization[\\"'\]]* ?[:=] ?[\\"']*(?:bearer|basic|token) +([\w.~+/=-]{4,})"""
    r"""|curl (?:[^\s"]+ ){0,8}?(?:-u|--user) [\\"']*[\w.@-]+:([^\s"'\\]+)"""
    r"""|(?:sshpass -p ?|(?-i:mysql\w* (?:[^\s"]+ ){0,8}?-p)|redis-cli (?:[^\s"]+ ){0,8}?-a """
    r"""|docker login (?:[^\s"]+ ){0,8}?-p |<(?:password|api_?key)>|"pass\\*": ?\\*"|[?&]sig="""
    r"""|(?:with password|identified by) +\\*'"""
    r"""|cookie[\\"']*: ?[\\"']*(?:[^\s"]+; ){0,8}?[\w.-]*(?:session|sess_?id|sid)\w*=)"""
    r"""[\\"']*([^\s"'`\\<;-][^\s"'`\\<;]{4,})"""
    # After the following prefixes, a dictionary word may be prose: "the --password option".
    r"""|auth ?(?:= ?)?\([\\"']+[\w.@-]+[\\"']+, ?[\\"']+([^\s"'\\]{4,})"""
    r"""|bearer +([\w.~+/=-]{16,})"""
    r"""|(?:--(?:[a-z]+-)?(?:password|api-key|secret|token)|aws_secret_access_key) +"""
    r"""[\\"']*([^\s"'`\\<;-][^\s"'`\\<;]{5,})"""
)
_LAST_CERTAIN_GROUP = 4
_OPTION_NOUNS = ("option", "options", "argument", "parameter", "switch", "instead", "before", "itself")
_SECRET_NAME = (
    r"pass(?:word|wd|phrase|code)(?:[12]|[_-]?confirm(?:ation)?)?|secret_?string"
    rf"|pwd|[_.](?:pass|pw|psk)|{FOREIGN_PASSWORD_PATTERN}|{KEY_LABEL_PATTERN}"
    rf"|(?:\b|_|\\[nrt])(?:pin(?:[ _-]?(?:code|number))?|otp|{CARD_CODE_PATTERN})"
)
# Matches from a field that names a secret to a later field that contains it, as in a form or a list of
# variables: `"name": "password", "value": `.
_NEXT_FIELD = (
    rf"""(?: field| input| box| textbox)?[\\"'\]]*,?(?:{LINE_BREAK_PATTERN})?"""
    rf"""(?:[\\"']*\w+[\\"']*: ?[\\"']*\w+[\\"']*,(?:{LINE_BREAK_PATTERN})?)?"""
    r"""[\\"']*\b(?:value|text)[\\"']*: ?"""
)
_ENVIRONMENT = r"prod(?:uction)?|stag(?:e|ing)|dev(?:elopment)?|test|qa|uat|live|local|old|new|admin|\d{1,2}"
_TYPE_ANNOTATION = r"\??:? [\w.&\[<]{0,20}(?:str|string|bytes)[\]>?]?(?: ?\| ?\w{1,9})? ?= ?"
_OPERATOR = rf"""(?:{_TYPE_ANNOTATION}|(?:\\*["'])?\]?\**[ \t]*(?:=>|:=|[:=])(?:\*\* )?[ \t]*)"""
_ASSIGNMENT_LABEL = (
    rf"(?i)(?:{_SECRET_NAME}|(?:(?:{NON_SECRET_QUALIFIER_PATTERN})[ _-]?|_)?token|[:_]?secret)"
    rf"(?:[_-]?(?:{_ENVIRONMENT}))?(?:{_OPERATOR}|{_NEXT_FIELD})"
)
# A name that merely contains a label, or a label in a call: `STRIPE_KEY=…`, `define('DB_PASSWORD', '…')`.
# These also name settings and identifiers, so the value must look like a secret too.
_INDIRECT_ASSIGNMENT = (
    r"(?i)(?:(pass(?:word|wd|phrase)|[_.]pass|pwd)|key|secret|token)((?:[_.-]|(?-i:[A-Z]))[\w.-]{0,40})?"
    rf"""(?:{_OPERATOR}| is |(\\*["'], ?))(?:\\*["'`])?([^\s"'`\\,;]{{6,}})"""
)
_NON_SECRET_SUFFIX = re.compile(
    r"(?i)(?:file|path|dir|id|url|uri|endpoint|name|arn|ref|hash|digest|salt|fingerprint|sha\d*|version|regex"
    r"|pattern|prefix|address)s?$"
)
_NON_SECRET_PREFIX = re.compile(
    rf"(?i)(?:{NON_SECRET_QUALIFIER_PATTERN}|cache|pub(?:lic|lishable)?|site|host|ssh|gpg|pgp|primary|foreign|partition|sort"
    r"|range|hash|row|object|s3|routing|dedup\w*|lock|project|issue|message|item|record|request|unique|lookup"
    r"|:)[ _.-]?\Z"
)
# Matches the prefix that makes a label part of a longer name. A bare `key` usually names a map entry or a
# stored object.
_NAME_END = re.compile(r"(?<!\\)[A-Za-z\d][ _.-]?\Z")

# A closing quote is escaped as deeply as the opening one, which keeps nested JSON intact.
_QUOTED_VALUE = re.compile(
    r"""(\\{0,7})(["'`])(?![\s,:)}\]])(?P<value>(?:(?!"[,:}\]]).)*?(?<!\\)(?:\1\1\\\\)*+)\1\2"""
)
_UNQUOTED_VALUE = re.compile(
    r"""(?:\\*+["'`])?(?P<value>(?:(?![&;,]\w{1,40}=)[^\s"'`\\]|\\++[^\snrt"'`])*+)"""
)
_NEXT_PARAMETER = re.compile(r"&\w{1,40}=")
_JSON_LITERAL = re.compile(r"(?P<value>\d++|null|true|false)(?=[\s,}\\])")
_UNCLOSED_BRACKET = re.compile(r"[\[{<(=][^\]}>)\s]+")
_NUMERIC_LABEL = re.compile(
    rf"(?:^|[ _]|\\[nrt])(?:pin|otp|(?P<card>{CARD_CODE_PATTERN}))(?![a-z])|pin(?:code|number)"
)
_NON_SECRET_LABEL = re.compile(rf"(?:{NON_SECRET_QUALIFIER_PATTERN})[ _-]?token|:secret")
_PASSWORD_LABEL = re.compile(rf"pass|pw|psk|{FOREIGN_PASSWORD_PATTERN}")
_LINE_END = re.compile(r'[\r\n"]|\\+[rn"]| #|$')


def find_command_secrets(text: str, data: bytes) -> Iterator[Span]:
    """Yield the spans of secrets in URLs, headers and command lines. `data` is `encode_latin1(text)`."""
    for match in compile_latin1(_COMMAND_SECRET).finditer(data):
        start, end = match.span(match.lastindex)
        value = text[start:end].rstrip(".")
        is_option = match[0].startswith(b"--") and value.isalpha() and value not in _OPTION_NOUNS
        is_prose = match.lastindex > _LAST_CERTAIN_GROUP and not (is_opaque(value) or is_option)
        if value and not (is_prose or PLACEHOLDER_PATTERN.match(value) or value.lower() == "token"):
            yield Span(start, start + len(value))


def find_assigned_secrets(text: str, data: bytes) -> Iterator[Span]:
    """Yield the spans of values that are assigned to a label, as in `password=…` and `"token": "…"`.

    `data` is `encode_latin1(text)`.
    """
    yield from _find_indirect_assignments(text, data)
    position = 0
    while label_match := compile_latin1(_ASSIGNMENT_LABEL).search(data, position):
        position = label_match.end()
        label = text[label_match.start() : position].lower().rstrip()
        literal = _JSON_LITERAL.match(text, position) if '"' in label else None
        match = literal or _QUOTED_VALUE.match(text, position) or _UNQUOTED_VALUE.match(text, position)
        assert match  # _UNQUOTED_VALUE matches the empty string.
        is_quoted = match.re is _QUOTED_VALUE
        start = match.start("value")
        value = match["value"] if is_quoted else match["value"].rstrip(_PUNCTUATION)
        if _is_assigned_secret(label, value, text[start + len(value) : match.end() + 9], is_quoted=is_quoted):
            position = start + len(value)
            yield Span(start, position)
        # A non-secret value may contain another label. Rescanning all of it would take quadratic time.
        position = max(position, match.end() - _MAX_RESCAN_LENGTH)


def _find_indirect_assignments(text: str, data: bytes) -> Iterator[Span]:
    for match in compile_latin1(_INDIRECT_ASSIGNMENT).finditer(data):
        password_label, suffix, comma, _ = match.groups()
        start, end = match.span(4)
        value = _NEXT_PARAMETER.split(text[start:end], maxsplit=1)[0].rstrip(_PUNCTUATION)
        prefix = text[max(match.start() - 16, 0) : match.start()]
        if suffix and _NON_SECRET_SUFFIX.search(suffix.decode()):
            continue
        if password_label:
            is_last_argument = comma and text[end : end + 9].lstrip("\\\"'").startswith(")")
            is_secret = is_strongly_opaque(value, LabelKind.KEY) or (is_last_argument and is_opaque(value))
        else:
            is_named = (suffix or _NAME_END.search(prefix)) and not _NON_SECRET_PREFIX.search(prefix)
            is_secret = is_named and (has_password_symbols(value) or is_random_key(value))
        if is_secret:
            yield Span(start, start + len(value))


def _is_assigned_secret(label: str, value: str, following_text: str, *, is_quoted: bool) -> bool:
    if numeric_label := _NUMERIC_LABEL.search(label):
        return value.isdigit() and (3 if numeric_label["card"] else 4) <= len(value) <= 12
    # A generated password may start with a bracket, but only a placeholder also closes it.
    is_placeholder = PLACEHOLDER_PATTERN.match(value) and not (
        is_quoted and _UNCLOSED_BRACKET.fullmatch(value)
    )
    if len(value) < 4 or is_placeholder or (not is_quoted and SOURCE_CODE_PATTERN.match(value)):
        return False
    # RE2 has no lookbehind, so _ASSIGNMENT_LABEL also matches pagination tokens and parts of an ARN.
    if _NON_SECRET_LABEL.match(label):
        return False
    is_password = _PASSWORD_LABEL.search(label) is not None
    if value.isdigit() and len(value) < 12 and not is_password:
        return False
    if label.lstrip("_").startswith(("token", "secret")) and "key" not in label:
        # Without "key", the labels "token" and "secret" also name counts, design tokens and vault entries.
        is_variable = label.startswith(("_", "secretstring", "secret_string")) or "=" in label
        is_name = is_symbolic_name(value) and not (is_variable and len(re.findall("[_./-]", value)) == 1)
        is_token = len(value) >= 8 and " " not in value and not value.isdigit()
        return is_token and is_opaque(value, is_stated=True) and not is_name
    if is_quoted:
        return " " not in value or is_password
    ends_line = _LINE_END.match(following_text.lstrip(_PUNCTUATION)) is not None
    return (
        is_opaque(value, is_stated=True)
        or "=" in label
        or (ends_line and label.endswith(":") and value.isascii())
    )
