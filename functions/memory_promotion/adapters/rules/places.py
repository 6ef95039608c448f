"""Recognises toponyms: the names of continents, countries, US states and larger towns.

A listed name always counts as the town, so "I moved to Phoenix" sets `lives_in` even if it means the
framework.
"""

import re
import unicodedata
from functools import cache
from importlib.resources import files

_MAX_TOPONYM_TOKENS = 5
# These are also towns, but in a conversation with an agent they more often name a product.
_PRODUCT_NAMES = frozenset(["apex", "aurora", "cordova", "delta", "enterprise", "mobile", "orange"])


def has_toponym_prefix(text: str) -> bool:
    """Return whether `text` starts with a toponym that is not part of a longer name.

    "Oslo in May" and "Paris, Texas" do, and "Union Bank" does not.
    """
    tokens = text.removeprefix("the ").partition(",")[0].split()
    return any(
        normalize_toponym(" ".join(tokens[:token_count])) in _load_toponyms()
        and all(
            next_token[0].islower() or next_token[0] == "("
            for next_token in tokens[token_count : token_count + 1]
        )
        for token_count in range(1, _MAX_TOPONYM_TOKENS + 1)
    )


def normalize_toponym(name: str) -> str:
    """Return `name` in lower case, without accents, punctuation or a leading article."""
    unaccented_name = "".join(
        character for character in unicodedata.normalize("NFKD", name) if not unicodedata.combining(character)
    )
    return " ".join(re.findall(r"\w+", unaccented_name.casefold().replace(".", ""))).removeprefix("the ")


@cache
def _load_toponyms() -> frozenset[str]:
    lines = files(__package__).joinpath("place_names.txt").read_text(encoding="utf-8").splitlines()
    return frozenset(line for line in lines if not line.startswith("#")) - _PRODUCT_NAMES
