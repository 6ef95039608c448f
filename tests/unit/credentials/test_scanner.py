"""Tests the detection and redaction of provider tokens and labelled secrets."""

import json
import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from memory_promotion.adapters.credential_scanner import CredentialScanner

SCANNER = CredentialScanner()
MASK = "[REDACTED]"
AWS_KEY_ID = "AKIA" + "IOSFODNN7EXAMPLE"
AWS_SECRET = "aB3/" * 10
PEM_HEADER = "-----BEGIN RSA " + "PRIVATE KEY-----"
PEM_BODY = "\n".join(["MIIE" + "ab+/" * 15] * 3) + "\nQk=="
PEM_FOOTER = "-----END RSA " + "PRIVATE KEY-----"

PROVIDER_TOKENS = {
    "aws": AWS_KEY_ID,
    "aws synthetic": "AKIA" + "1234567890ABCDEF",
    "github": "ghp_" + "a" * 36,
    "github too long": "ghp_" + "aB3" * 20,
    "github fine-grained": "github_pat_" + "A" * 22 + "_" + "b" * 59,
    "gitlab": "glpat-" + "x" * 20,
    "gitlab routable": "glpat-" + "aB3" * 10 + ".01." + "a1b" * 3,
    "slack": "xoxb-" + "1234567890-1234567890-" + "aB" * 12,
    "stripe": "sk_live_" + "a" * 24,
    "openai": "sk-" + "a" * 48,
    "openai project": "sk-proj-" + "aB3_-" * 20,
    "anthropic": "sk-ant-" + "api03-" + "a" * 93 + "AA",
    "google": "AIza" + "B" * 35,
    "hugging face": "hf_" + "a1" * 17,
    "npm": "npm_" + "a" * 36,
    "sendgrid": "SG." + "a" * 22 + "." + "b" * 43,
    "jwt": "eyJ" + "hbGciOiJIUzI1NiJ9." + "eyJ" + "zdWIiOiIxIn0." + "a-_1" * 10,
    "pem header": PEM_HEADER,
    "pem": f"{PEM_HEADER}\n{PEM_BODY}\n{PEM_FOOTER}",
    "pem truncated": f"{PEM_HEADER}\n{PEM_BODY}",
    "pem encrypted": f"{PEM_HEADER}\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,0A\n\n{PEM_BODY}",
}
# Pairs of a template and a secret. The secret replaces "§" in the template.
LABELLED_SECRETS = [
    ("my password is §", "hunter2!"),
    ("my password is §", "swordfish"),
    ("The wifi password is § and the guest one is open.", "Sunshine"),
    ("I changed my password to §, so log in again.", "letmein"),
    ("the PIN is §.", "4821"),
    ("Card details\npin: §", "0042"),
    ('{"card_pin": "§"}', "482193"),
    ("The password for the staging database is §, I think.", "Tr0ub4dor&3"),
    ("I changed my password to §.", "Summer-2024"),
    ('the passphrase is "§" now', "correct horse battery"),
    ("password=§", "swordfish"),
    ("password=§", "pässwörd"),
    ("DB_PASSWORD='§' ./run", "s3 cret"),
    ("Server=db;Pwd=§;Database=app", "s3cret"),
    ("https://example.com/?api_key=§&page=2", "abc123def"),
    ("db:\n  password: §\n  port: 5432", "postgres"),
    ("**Password:** §", "hunter2"),
    ("token: [password=§]", "letmein"),
    ('{"api_key": "§", "n": 1}', "abcdefghijkl"),
    ('{"password":"§"}', 'a\\"b,c\\\\'),
    ("SERVICE_TOKEN=§", "9f8e7d6c5b4a"),
    ("aws_secret_access_key = §", AWS_SECRET),
    ("Authorization: Bearer §", "abc.def"),
    ('{"Authorization": "Basic §"}', "dXNlcjpwYXNz"),
    ("Send Bearer §.", "a1" * 12),
    ("postgres://user:§@host/db", "pass"),
    ("redis://:§@cache:6379", "p@ss:w0rd"),
    ("curl -s -u admin:§ localhost", "letmein"),
    ('{"name": "DB_PASSWORD", "value": "§"}', "letmein"),
    ('{"Name": "/db/password", "Type": "SecureString", "Value": "§"}', "letmein"),
    ('{"element": "Password field", "ref": "e3", "text": "§"}', "letmein"),
    ("- name: DB_PASSWORD\n  value: §", "letmein"),
    ('{"password": "§"}', "(Zq8vLm2pXw"),
    ('{"password_confirmation": "§"}', "letmein"),
    ('{"SecretString": "§"}', "Zq8vLm2pXw"),
    ('{"user": "a", "pass": "§"}', "hunter2"),
    ("docker login --password § registry", "hunter2"),
    ("mysql -u root -p§ shop", "hunter2"),
    ("sshpass -p § ssh build", "hunter2"),
    ("aws configure set aws_secret_access_key §", AWS_SECRET),
    ("CREATE USER app WITH PASSWORD '§';", "hunter2"),
    ("<password>§</password>", "hunter2"),
    ("Cookie: theme=dark; sessionid=§; lang=en", "a1" * 12),
]
NON_SECRET_TEXTS = [
    "",
    "The password policy requires 12 characters",
    "Pass the --password option, or run mysql -P3306000 -p",
    '{"name": "password_min_length", "value": "12345"}',
    "the password is stored in Vault",
    "my password is expired",
    "My password is expired!",
    "my password is wrong, and the old password was too short",
    "The password is incorrect.",
    "The passphrase is somewhere in the wiki",
    "I changed my password to something longer.",
    "The PIN is blocked, and my PIN is 4 digits",
    "The spin is 3000, the pin is 2024.1 and pin=13",
    "the password is case-sensitive and the API key is base64-encoded",
    "Forgot password: click the link",
    "Send the password to user42",
    "rotate the API key monthly",
    "token budget is 16000",
    "max_token=16000",
    "the private key is 2048 bits",
    "The secret is patience.",
    "secret: prod/db/main-2",
    "password=${DB_PASSWORD}",
    "password=$DB_PASSWORD",
    "password: <password>",
    "password: ********",
    "api_key=YOUR_API_KEY",
    'api_key = os.environ["API_KEY"]',
    "connect(password=password, api_key=settings.key)",
    "login(password=auth[1], token=Token(id=3426), access_key=aws_access_key_id)",
    'api_key="hf_..."',
    "password: str",
    "PWD=/home/alice",
    '{"password": null, "api_key": {"type": "string"}, "nextToken": "a1b2c3d4e5f6"}',
    '{"prompt": "Enter password: ", "user": "alice1"}',
    "Authorization: Bearer $TOKEN",
    "Use Bearer authentication/authorization",
    "postgres://user:${PASSWORD}@host",
    "https://example.com:8443/users/a@b.com",
    "commit " + "3f2a9c1d" * 5,
    "sha256:" + "9b74c989" * 8,
    "123e4567-e89b-12d3-a456-426614174000",
    "arn:aws:secretsmanager:eu-west-1:123456789012:secret:prod/db-Ab12Cd",
    "call_oIHazX6yQrB8hUwl4cRilFKj",
    "task-management-service-production-2024a",
    "sk-learn-compatible-estimator-wrapper",
    "lip_sync_animation_controller",
    "-----BEGIN PUBLIC KEY-----",
    "lone surrogate \ud800",
]


def assert_redacted(template: str, secret: str) -> None:
    text = template.replace("§", secret)
    expected = template.replace("§", MASK)
    # Traces hold tool arguments as JSON inside a JSON string.
    for _ in range(3):
        assert SCANNER.has_credential(text)
        assert SCANNER.redact_text(text) == expected
        assert not SCANNER.has_credential(expected)
        assert SCANNER.redact_text(expected) == expected
        text = json.dumps({"text": text, "next": "it's"})
        expected = json.dumps({"text": expected, "next": "it's"})


@pytest.mark.parametrize("template", ["§", "Use §, then stop.", "It is §.", "one\n§\ntwo", "密钥是§。"])
@pytest.mark.parametrize("token_name", PROVIDER_TOKENS)
def test_provider_token_is_fully_redacted(token_name: str, template: str) -> None:
    assert_redacted(template, PROVIDER_TOKENS[token_name])


@pytest.mark.parametrize(("template", "secret"), LABELLED_SECRETS)
def test_redaction_masks_labelled_secret_and_keeps_label(template: str, secret: str) -> None:
    assert_redacted(template, secret)


@pytest.mark.parametrize("text", NON_SECRET_TEXTS)
def test_text_without_secret_is_unchanged(text: str) -> None:
    for text_variant in (text, json.dumps({"text": text})):
        assert not SCANNER.has_credential(text_variant)
        assert SCANNER.redact_text(text_variant) == text_variant


def test_aws_secret_is_redacted_next_to_its_key_id() -> None:
    commit_hash = "3f2a9c1d" * 5
    assert (
        SCANNER.redact_text(f"{AWS_KEY_ID},{AWS_SECRET} at {commit_hash}")
        == f"{MASK},{MASK} at {commit_hash}"
    )
    assert SCANNER.redact_text(f"{AWS_SECRET}\n{AWS_KEY_ID}") == f"{MASK}\n{MASK}"


def test_numeric_json_password_is_redacted_as_string() -> None:
    redacted_text = SCANNER.redact_text(json.dumps({"arguments": '{"password":123456,"n":1}'}))
    assert json.loads(json.loads(redacted_text)["arguments"]) == {"password": MASK, "n": 1}


@pytest.mark.parametrize("fragment", ["password=", "token=[", 'pwd="\\', "a://b:", "eyJ", "sk-", PEM_HEADER])
def test_repetitive_input_has_no_credential_after_redaction(fragment: str) -> None:
    assert not SCANNER.has_credential(SCANNER.redact_text(fragment * 5_000))


def test_scanner_is_thread_safe() -> None:
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(SCANNER.redact_text, list(PROVIDER_TOKENS.values()) * 20)) == {MASK}


def test_pattern_file_matches_kingfisher_rules() -> None:
    pytest.importorskip("kingfisher_sdk", reason="install kingfisher-secret-scanner to check for drift")
    script_globals = runpy.run_path(str(Path(__file__).parents[3] / "scripts/update_credential_patterns.py"))
    assert (
        script_globals["OUTPUT_PATH"].read_text(encoding="utf-8") == script_globals["render_pattern_file"]()
    )
