"""Renders an excerpt from a search response for a model."""

from memory_promotion.domain.context_markup import INJECTION_WARNING, render_element
from memory_promotion.domain.excerpts.models import Excerpt, ExcerptHit
from memory_promotion.text.content_flags import has_instruction_flag


def render_excerpt_hit(hit: ExcerptHit) -> str:
    """Render `hit.context`, `hit` and `hit.corrections` as markup. The excerpt alone could mislead."""
    return "".join(map(_render_excerpt, [*hit.context, hit, *hit.corrections])).rstrip()


def _render_excerpt(excerpt: Excerpt) -> str:
    return render_element(
        "excerpt",
        excerpt.text,
        speaker=excerpt.speaker or excerpt.role,
        role=excerpt.speaker and excerpt.role,
        date=excerpt.occurred_at.date(),
        outdated=excerpt.outdated and "part of this was corrected later",
        caution=has_instruction_flag(excerpt.text) and INJECTION_WARNING,
    )
