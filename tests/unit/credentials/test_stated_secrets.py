"""Redaction of secrets in sentences, separate lines and tables. «…» marks the expected redaction."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memory_promotion.adapters.credential_scanner import CredentialScanner

SCANNER = CredentialScanner()

SECRET_TEMPLATES = [
    # Sentences
    "the wifi password for visitors is «Gr33nhouse» now",
    "The password I use for the bank is «Gr33nhouse».",
    "my password's «Gr33nhouse»",
    "My password is, I think, «Gr33nhouse»",
    "my password is now «marmalade» so update it",
    "my password is «marmalade» for the router",
    "My password is «butterfly».",
    "my password is «supersecret»",
    "my password is «2019»",
    "The admin password was changed to «Gr33nhouse» last week.",
    "I changed my password from «Gr33nhouse» to «Bl4ckbird».",
    "Set the wifi password to «marmalade» please",
    "«Gr33nhouse» is my password",
    "Use «marmalade» as the password.",
    "user ada, password «Gr33nhouse»",
    "pw «hunter2»",
    "wifi pw - «marmalade»",
    "my pass is «Gr33nhouse»",
    "user: ada, pass: «hunter2»",
    "I have a new password. It's «Gr33nhouse».",
    "Keep my password («Gr33nhouse») safe.",
    "The password is “«open the gate»”.",
    "My GitHub token is «9f8e7d6c5b4a».",
    "The API key for staging is «abc123def456».",
    "The webhook secret is «autumn-2031».",
    "The verification code is «482 913».",
    "PIN «4821»",
    "The PIN for my debit card is «4821».",
    "The alarm code is «7731».",
    "docker login --password «marmalade» registry",
    "mysql -u root -p«marmalade» shop",
    "My mail password, which I never change, is «Gr33nhouse»",
    "I log in as ada with password «marmalade».",
    "The code to my safe is «4-8-15-16».",
    "my password is «1990-05-12»",
    "DB_PASS is «Gr33nhouse» and CARD_PIN is «4821»",
    "The secret is «Autumn-2031».",
    # Any phrasing, with a value that looks randomly generated
    "Password if you ever need to get in, «Qw7!zzPa»",
    "«Qw7!zzPa» is what I typed when it asked for a password",
    "log in as admin with «Qw7!zzPa»",
    "The password they mailed me yesterday turned out to be «x9Kd2mQv».",
    # Qualifiers and tenses
    "the password for my email is «hunter22»",
    "The password for Jira and Confluence is «marmalade»",
    'The password for "Guest WiFi" is «hunter22»',
    "The password for db.prod.internal:5432 is «hunter22»",
    "My password has changed to «hunter22»",
    "My password right now is «marmalade»",
    "The password Maria sent is «sailboat19».",
    "Remember my password, which is «guitar44».",
    "The password used to be «hunter22»",
    "For the router I think the password is «marmalade».",
    "My old password was «hunter22» and my new one is «marmalade»",
    "My password is either «hunter22» or «hunter23».",
    "my password is «<3Bella2019»",
    # Names that contain a label
    "DB_PASSWORD_PROD=«marmalade»",
    "DB_PASSWORD_REPLICA=«Qw7!zzPa»",
    "STRIPE_KEY=«8f3a9c1d2e4b5a6f7c8d9e0f1a2b3c4d»",
    "SECRET_KEY_BASE=«8f3a9c1d2e4b5a6f7c8d9e0f1a2b3c4d»",
    "My OpenWeather key is «8f3a9c1d2e4b5a6f7c8d9e0f1a2b3c4d».",
    "/v1?maps_key=«8f3a9c1d2e4b5a6f7c8d9e0f1a2b3c4d»&page=2",
    'password: str = "«marmalade»"',
    "define('DB_PASSWORD', '«hunter22»');",
    'get(url, auth=("admin", "«hunter22»"))',
    # Multi-word secrets
    "my password is «let-me-in»",
    "remember my password: «open sesame»",
    "my password is «I love pizza 99»",
    "My password is «purple-otter-canoe».",
    "my password is «correct-horse-battery-staple»",
    "The password is «Winter-Moon», don't share it.",
    "my password is «purple.otter.canoe»",
    "My passphrase is «correct horse battery staple».",
    "My passphrase is «purple otter» and I like it.",
    "my passphrase is «the quick brown fox jumps over the dog».",
    "passphrase: «purple otter canoe lantern»",
    "My seed phrase is «abandon ability able about above absent absorb abstract absurd abuse access»",
    "Recovery phrase: «witch collapse practice feed shame open despair creek road again ice least»",
    # A user name with its password
    "my login is ada / «Gr33nhouse»",
    "My login is ada@example.com / «marmalade».",
    "Credentials: admin:«Gr33nhouse»",
    "The creds for staging are admin/«Gr33nhouse».",
    "Log in with ada / «Gr33nhouse» and check.",
    "My username and password are ada and «marmalade».",
    "user/pass: ada/«marmalade»",
    # Payment cards
    "My card is «4111 1111 1111 1111», expiry 12/29, CVV «123».",
    "card «4111111111111111» cvc: «9876»",
    "«4111-1111-1111-1111» 12/29 «123»",
    "Amex «3782 822463 10005», the security code is «1234»",
    "Card «1234 5678 9012 3456», CVV is «321»",
    "Visa «4111 1111 1111 1111» and the code on the back is «321»",
    # Other languages
    "mein Passwort ist «Gr33nhouse»",
    "Mein Passwort ist «Sonnenschein».",
    "Das WLAN-Passwort für Gäste lautet «Gr33nhouse».",
    "Ich habe mein Kennwort auf «Gr33nhouse» geändert.",
    "Mon mot de passe est «Gr33nhouse».",
    "Mi contraseña es «mariposa».",
    "A minha senha é «Gr33nhouse».",
    "La mia password è «Gr33nhouse».",
    "Mijn wachtwoord is «Gr33nhouse».",
    "Мой пароль — «Gr33nhouse»",
    "Şifrem «Gr33nhouse»",
    "我的密码是«Gr33nhouse»。",
    "密码：«marmalade»",
    "パスワードは«Gr33nhouse»です。",
    "제 비밀번호는 «Gr33nhouse»입니다.",
    # Values on the lines after the label
    "Password:\n«Gr33nhouse»",
    "Password:\r\n«marmalade»\r\nThanks",
    "My password is\n\n«marmalade»",
    "Password\n«Gr33nhouse»",
    "Here is the password you asked for.\n«Gr33nhouse»",
    "**API key for staging:**\n```\n«abc123def456»\n```",
    "Passphrase:\n«purple otter canoe lantern»",
    "PIN:\n«4821»",
    "db:\n  password:\n    «Gr33nhouse»\n  port: 5432",
    "db:\n  password: >-\n    «the first line»\n    «and more»\n  port: 5432",
    "passwords:\n  - «Gr33nhouse»\n  - «Bl4ckbird»\nport: 5432",
    "My passwords:\nMail: «Gr33nhouse»\nBank: «Bl4ckbird»",
    # Tables
    "| user | password | role |\n|---|---|---|\n| ada | «Gr33nhouse» | admin |\n| bo | «marmalade» | dev |",
    "| Setting | Value |\n|---|---|\n| Password | «marmalade» |\n| Host | db42 |",
    "user,password,role\nada,«Gr33nhouse»,admin\nben,«marmalade»,guest",
    "service\tapi key\nmail\t«abc123def456»",
    "USER   PASSWORD\nada    «Gr33nhouse»",
    "<table><tr><th>User</th><th>Password</th></tr>\n<tr><td>ada</td><td>«Gr33nhouse»</td></tr></table>",
    "<p><b>Password:</b>&nbsp;«Gr33nhouse»</p>",
]
TEXTS_WITHOUT_SECRETS = [
    "The password policy is: rotate every 90 days",
    "The password for guests is rotated every 90 days.",
    "The password is auto-generated and the passphrase is out-of-date.",
    "My password is not working on iPhone15.",
    "The password is stored in vault2.",
    "The password is the same as last time.",
    "The password is at least 12 characters long.",
    "The password is 12 characters long.",
    "My password is really hard to remember.",
    "The password is expiring Friday.",
    "Export it with password protection.",
    "The password is part of the config.",
    "A passphrase is a sequence of random dictionary words.",
    "Passwords are hashed with argon2id.",
    "My password manager is Bitwarden, and 1Password is my backup.",
    "The password reset ticket is INC48213.",
    "I forgot my password and my order number is AB48213.",
    "I forgot my password. My user id is ada_li_3668.",
    "I changed my password to protect my account.",
    "I changed my password in 2024.",
    "To reset your password:\n1. Open Settings\n2. Choose Security",
    "Password:\n- at least 12 characters\n- one symbol",
    "password:\nusername: ada42",
    "Username\nPassword\nSubmit",
    "| column | type |\n|---|---|\n| password | varchar(255) |\n| role | text |",
    "| user | password |\n|---|---|\n| ada | ******** |\n| ben | required |",
    "Enter your name, password, and email.\nThanks, Ada, bye",
    "Login is via Google / Apple.",
    "The login is slow and buggy.",
    "My login is ada42.",
    "The login is at https://example.com/login2",
    "Mein Passwort ist abgelaufen.",
    "Ich habe mein Passwort seit 2019 nicht geändert.",
    "Mon mot de passe est trop court.",
    "我忘记密码了。",
    "Order 4111 1111 1111 1112 has shipped.",
    "The trace id is 4111111111111111 in the log.",
    "My card ends in 4242, and the CVV is 3 digits.",
    "The booking code is ZX81QP and the zip code is 94110.",
    "My boarding pass is AB12345678.",
    "The design token is primary-500.",
    "The colour token is blue500x.",
    "The token for buttons is color.primary.500",
    "token: spacing-2xl",
    '{"design_token": "primary500", "token": "gray-1000"}',
    "The token is ERC-20.",
    "The secret is vitamin-B12.",
    "The secret to good bread is 24-hour fermentation.",
    "The secret is db-creds-2.",
    # "pin" in its other meanings
    "we pin numpy==1.26.4",
    "the reset pin is GPIO17",
    "Always pin python3.12 in the Dockerfile",
    # The label is not the grammatical subject.
    "Auth0 is our password provider.",
    "The owner of the root password is Priya.",
    "Sharing the admin password is forbidden.",
    "Remember that logging the password is dangerous.",
    "The person who knows the wifi password is Marta.",
    "The best place to store the password is Enpass.",
    "Ask @maria92 for the wifi password.",
    # Identifiers and settings
    "The API key was removed in commit 8f3a9c1d2e4b5a6f7c8d9e0f1a2b3c4d.",
    "The signing key is kms-key-01.",
    "DB_PASSWORD_FILE=/run/secrets/db2",
    "API_KEY_ID=8f3a9c1d2e4b5a6f7c8d9e0f1a2b3c4d",
    "CACHE_KEY=8f3a9c1d2e4b5a6f7c8d9e0f1a2b3c4d",
    '{"key": "8f3a9c1d2e4b5a6f7c8d9e0f1a2b3c4d"}',
    "PASSWORD_PROVIDER=Auth0v2",
    'fields = ("password", "username")',
]


def encode_as_json(text):
    return json.dumps({"text": text, "next": "it's"})


@pytest.mark.parametrize("template", SECRET_TEMPLATES)
def test_secret_is_redacted_in_text_and_nested_json(template):
    text = re.sub("[«»]", "", template)
    expected = re.sub("«.*?»", "[REDACTED]", template)

    for _ in range(3):
        assert SCANNER.redact_text(text) == expected
        assert SCANNER.has_credential(text)
        assert not SCANNER.has_credential(expected)
        text = encode_as_json(text)
        expected = encode_as_json(expected)


@pytest.mark.parametrize("text", TEXTS_WITHOUT_SECRETS)
def test_text_that_only_mentions_credential_is_unchanged(text):
    assert SCANNER.redact_text(text) == text
    assert SCANNER.redact_text(encode_as_json(text)) == encode_as_json(text)


def test_json_stays_valid_after_card_redaction():
    redacted = SCANNER.redact_text('{"card_number": 4111111111111111, "cvv": 123, "amount": 250}')

    assert json.loads(redacted) == {"card_number": "[REDACTED]", "cvv": "[REDACTED]", "amount": 250}


FRAGMENTS = [
    *(
        "password",
        "Passwort",
        "密码",
        "PIN",
        "login",
        "token",
        " is ",
        ": ",
        " / ",
        "|",
        ",",
        " ",
        "\n",
        "\t",
    ),
    *('"', "'", "\\", "\\n", "<td>", "</td>", "\ud800", "ſ", "Gr33nhouse", "otter", "4821", "[REDACTED]"),
]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=14).map("".join))
@settings(max_examples=300, derandomize=True, deadline=None)
def test_redacted_text_has_no_credential(text):
    assert not SCANNER.has_credential(SCANNER.redact_text(text))
