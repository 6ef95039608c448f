"""The words that introduce a secret."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

import re2


class LabelKind(Enum):
    # The label introduces a user name and a password.
    LOGIN = auto()
    # A person chooses the value, so it may consist of dictionary words.
    PASSWORD = auto()
    # A password, in a language whose grammar the rules do not parse.
    FOREIGN = auto()
    # The value consists of digits. "Pin" is also a verb, and a contact of a chip.
    PIN = auto()
    # A one-time or door code, which may have letters.
    ACCESS_CODE = auto()
    CARD_CODE = auto()
    # A program generates the value.
    KEY = auto()
    # The label also has meanings other than a credential.
    AMBIGUOUS = auto()


class Label(NamedTuple):
    kind: LabelKind
    start: int
    end: int


FOREIGN_PASSWORD_PATTERN = (
    r"passwort|kennwort|wachtwoord|passord|adgangskode|kodeord|salasana|contrasena|\bsenha|haslo"
)
KEY_LABEL_PATTERN = (
    r"(?:api|access|secret|private|account|encryption|signing|recovery|master|wi-?fi|wpa2?)[ _-]?key"
    r"|(?:client|api|app|jwt|webhook|signing|shared|totp)[ _-]?secret"
    r"|(?:access|auth|api|bearer|bot|refresh|session)[ _-]?token"
)
CARD_CODE_PATTERN = r"cv[vc]2?|security[ _-]?code"
# Before "token", these words denote a pagination cursor or a design token, not a credential.
NON_SECRET_QUALIFIER_PATTERN = (
    "next|page|continuation|sync|client|idempotency"
    "|design|colou?r|theme|style|css|spacing|font|typography|brand|semantic"
)

_PATTERN_BY_KIND = {
    LabelKind.LOGIN: (
        r"\b(?:(?:user(?: ?name| ?id)?|login|e-?mail)(?: ?[/&+] ?| and )(?:pass(?:word)?|pwd?)"
        r"|(?:log|sign)[ -]?(?:in|on)s?(?: details| info| data| credentials)?|credentials?|creds"
        r"|zugangsdaten|anmeldedaten|identifiants|credenciales|credenziali|credenciais|inloggegevens)\b"
    ),
    LabelKind.PASSWORD: (
        r"pass ?(?:word|wd|phrase|code)[s12]?|[_.]pass\b"
        r"|\b(?:pwd?|p/w|psw|pword|pasword|passwrd|passowrd|(?:my|wi-?fi|admin|root) pass)\b"
        r"|\b(?:seed|recovery|secret|mnemonic|backup) (?:phrase|words)\b|\bsecurity answer\b"
    ),
    LabelKind.FOREIGN: (
        rf"(?:{FOREIGN_PASSWORD_PATTERN}|\b(?:heslo|sifre)"
        r"|passwörter|geheimzahl|mots? de passe|\bmdp|contraseña|clave de acceso|\bmi clave|palavra-passe"
        r"|lösenord|hasło|jelszó|şifre|\bparola[mn]|parola d'ordine|парол|κωδικός|mật khẩu|kata sandi"
        r"|كلمة (?:ال)?(?:مرور|سر)|סיסמ)[a-zа-яäöüıiה]{0,4}"
        r"|密码|密碼|口令|密钥|パスワード|暗証番号|비밀번호|비번|पासवर्ड|รหัสผ่าน"
    ),
    LabelKind.CARD_CODE: rf"\b(?:{CARD_CODE_PATTERN}|digits on the back)\b",
    LabelKind.PIN: r"(?:\b|_)pin(?:[ -]?(?:code|number))?\b",
    LabelKind.ACCESS_CODE: (
        r"(?:\b|_)(?:otp|(?:verification|one-time|2fa|mfa"
        r"|auth(?:entication|enticator)?|sms|backup|recovery|access|unlock|door|gate|alarm"
        r"|safe|lock(?:box)?|garage|keypad) (?:codes?|combination)"
        r"|(?:code|combination) (?:to|for) (?:my|the|our) (?:\w+ )?(?:safe|door|gate|alarm|lock|garage))\b"
    ),
    LabelKind.KEY: rf"(?:{KEY_LABEL_PATTERN})s?|_token|_secret|secret_?string"
    r"|api-schlüssel|cl(?:é|ave) (?:de |d')?api|chave (?:de )?api",
    LabelKind.AMBIGUOUS: r"token|secret|\bpass\b",
}
_ANY_LABEL = re2.compile("(?i)" + "|".join(_PATTERN_BY_KIND.values()))
_COMPILED_PATTERNS = [
    (kind, re.compile(pattern, re.IGNORECASE)) for kind, pattern in _PATTERN_BY_KIND.items()
]
_NON_SECRET_PREFIX = re.compile(
    rf"(?i)(?:{NON_SECRET_QUALIFIER_PATTERN}|boarding|ski|season|day|bus|rail)[ _-]?\Z"
)
# In "password policy", the label only modifies another noun.
_COMPOUND_HEAD = re.compile(
    r"(?i)[ _-](?:polic(?:y|ies)|reset|recovery|manager|field|form|hash|rule|requirement|length|hint|prompt"
    r"|file|page|screen|link|change|strength|expiry|expiration|rotation|protected|column|name|id|type"
    r"|budget|count|limit|error|issue|problem|protection|authentication|security|management|sharing)s?\b"
)


def find_labels(text: str) -> Iterator[Label]:
    """Yield the labels in `text`, which must have no surrogate code points."""
    for match in _ANY_LABEL.finditer(text):
        start, end = match.span()
        kind = _classify_label(match[0])
        next_character = text[end : end + 1]
        if (next_character.isascii() and next_character.isalpha()) or _COMPOUND_HEAD.match(text, end):
            continue
        # 1Password is a product.
        if text[start - 1 : start] == "1":
            continue
        is_ambiguous = kind is LabelKind.AMBIGUOUS or match[0].startswith("_")
        if is_ambiguous and _NON_SECRET_PREFIX.search(text, max(start - 16, 0), start):
            continue
        yield Label(kind, start, end)


@lru_cache(maxsize=256)
def _classify_label(label: str) -> LabelKind:
    return next((kind for kind, pattern in _COMPILED_PATTERNS if pattern.fullmatch(label)), LabelKind.FOREIGN)
