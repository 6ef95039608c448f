"""Compares our token estimate with real tokenisers, on prose in many scripts, code and random strings.

python benchmarks/token_counts.py [TOKENIZER_JSON...]    needs tiktoken, and gettext catalogues for prose
"""

import base64
import gettext
import json
import random
import statistics
import sys
import sysconfig
import uuid
from collections.abc import Callable
from pathlib import Path

import tiktoken
from tokenizers import Tokenizer

from memory_promotion.text.token_count import estimate_token_count

LANGUAGES = "en_GB de fi pl tr vi ru el he ar hi ta th zh_CN zh_TW ja ko".split()  # noqa: SIM905
PASSAGE_COUNT = 100
PASSAGE_LENGTH = 400


def load_language_text(language: str) -> str:
    messages: list[str] = []
    for name in ("glib20", "gtk20", "gtk20-properties", "PackageKit"):
        catalogue = getattr(
            gettext.translation(name, "/usr/share/locale", [language], fallback=True), "_catalog", {}
        )
        messages += [text for key, text in catalogue.items() if key and len(text) > 15 and "%" not in text]
    return " ".join(messages)


def build_corpora() -> dict[str, str]:
    rng = random.Random(0)
    size = PASSAGE_COUNT * PASSAGE_LENGTH
    return {language: load_language_text(language) for language in LANGUAGES} | {
        "Python": Path(sysconfig.get_path("stdlib"), "argparse.py").read_text("utf-8"),
        "JSON": json.dumps(
            [{"id": index, "price": rng.random(), "tags": ["a", None]} for index in range(999)]
        ),
        "UUIDs": " ".join(str(uuid.UUID(int=rng.getrandbits(128))) for _ in range(size // 36)),
        "base64": base64.b64encode(rng.randbytes(size)).decode(),
        "emoji": "".join(chr(rng.randrange(0x1F300, 0x1F650)) for _ in range(size)),
    }


def load_encoder(path: str) -> Callable[[str], list[int]]:
    tokenizer = Tokenizer.from_file(path).compile()
    return lambda text: list(tokenizer.encode(text).ids)


def main() -> None:
    encoders: list[Callable[[str], list[int]]] = [
        tiktoken.get_encoding(name).encode_ordinary for name in ("cl100k_base", "o200k_base")
    ]
    encoders += map(load_encoder, sys.argv[1:])
    print(
        "Estimate / the largest real count: minimum, median, passages under 1; then the median by tokenizer"
    )
    for name, text in build_corpora().items():
        passages = [
            text[offset : offset + PASSAGE_LENGTH]
            for offset in range(0, len(text) - PASSAGE_LENGTH, PASSAGE_LENGTH)
        ][:PASSAGE_COUNT]
        ratios = [
            [estimate_token_count(passage) / len(encode(passage)) for encode in encoders]
            for passage in passages
        ]
        min_ratios = [min(row) for row in ratios]
        medians = " ".join(f"{statistics.median(column):.2f}" for column in zip(*ratios, strict=True))
        undercount_summary = f"{sum(ratio < 1 for ratio in min_ratios)}/{len(min_ratios)}"
        median_ratio = statistics.median(min_ratios)
        print(f"{name:8} {min(min_ratios):.2f} {median_ratio:.2f} {undercount_summary:>8}   {medians}")


if __name__ == "__main__":
    main()
