"""Splits a conversation into excerpts, and links each to the excerpts that it must be served with."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import batched
from typing import NamedTuple
from uuid import NIL, UUID, uuid5

from memory_promotion.domain.excerpts.models import SpeakerRole
from memory_promotion.domain.excerpts.speaker_attribution import extract_authored_text, remove_attachments
from memory_promotion.domain.memory import Quote
from memory_promotion.domain.trace import REDACTED, Turn, digest_turn_text
from memory_promotion.text.content_flags import has_instruction_flag
from memory_promotion.text.cues.framing import Frame, find_frames
from memory_promotion.text.cues.self_statements import (
    StatementKind,
    classify_statement,
    has_change_cue,
    has_health_cue,
    has_repair_cue,
)
from memory_promotion.text.cues.small_talk import is_small_talk
from memory_promotion.text.sentences import (
    Span,
    count_words,
    find_sentence_spans,
    find_word_spans,
    is_question,
    join_restrictions,
    split_sentences,
)
from memory_promotion.text.terms import extract_terms

MAX_EXCERPT_WORDS = 45
# A longer sentence is split into pieces of MAX_EXCERPT_WORDS.
MAX_SENTENCE_WORDS = 70
# A response of up to this many words may be meaningless without its question.
MAX_ANSWER_WORDS = 15
# Sentences that are separated by more whitespace than this go into different excerpts.
_MAX_GAP_LENGTH = 20
# Letters and digits in one word, or a long number.
_OPAQUE_TOKEN = re.compile(r"[^\W\d]\S{0,20}\d|\d\S{0,20}[^\W\d]{3}|\d{4}")
# A short first line that ends without a full stop, such as "From Ines:", introduces what follows it.
_INTRODUCTION = re.compile(r"[^\n]{1,200}(?<![.!?。！？])\r?\n")


class EmbeddingInput(NamedTuple):
    """The inputs of an excerpt's vector. All of them can be recovered from its search document."""

    text: str
    question: str
    statement: str
    is_preference: bool

    @property
    def search_text(self) -> str:
        return f"{self.question} {self.text}" if self.question else self.text


@dataclass
class ExcerptDraft:
    """An excerpt before it is embedded and stored."""

    excerpt_id: UUID
    role: SpeakerRole
    speaker: str | None
    text: str
    message_index: int
    # The index of the excerpt's turn, counting only the turns that have an excerpt.
    turn_index: int
    turn_word_count: int
    # Identifies the turn for a later request that retracts it.
    turn_digest: str
    # For a short answer: its question, which is indexed together with it.
    question: str = ""
    context_ids: list[UUID] = field(default_factory=list)
    is_framed: bool = False
    # The sentences in which the user speaks about themselves, and their highest `StatementKind`.
    statement: str = ""
    statement_kind: StatementKind = StatementKind.NONE
    has_change_cue: bool = False
    has_repair_cue: bool = False
    # Identifies the excerpt's content within its run. Unlike `excerpt_id`, it is the same in every tenant.
    content_key: UUID = NIL

    @property
    def embedding_input(self) -> EmbeddingInput:
        return EmbeddingInput(
            self.text, self.question, self.statement, self.statement_kind >= StatementKind.PREFERENCE
        )


def build_excerpts(
    turns: Sequence[Turn],
    run_id: str,
    namespace: UUID,
    has_credential: Callable[[str], bool],
    is_echo: Callable[[str], bool],
) -> list[ExcerptDraft]:
    """Return the excerpts of `turns`. Each id depends on `namespace` and the text, not on the position."""
    builder = _ExcerptBuilder(run_id, namespace, has_credential, is_echo)
    text_turns = [turn for turn in turns if turn.role in ("user", "assistant") and turn.text]
    user_texts = [remove_attachments(turn.text) for turn in text_turns if turn.role == "user"]
    framed_texts = zip(user_texts, find_frames(user_texts), strict=True)
    for turn in text_turns:
        if turn.role == "user":
            builder.add_user_turn(turn, *next(framed_texts))
        else:
            builder.add_assistant_turn(turn)
    return builder.excerpts


def derive_namespace(run_key: UUID, agent_id: str | None) -> UUID:
    """Return the id namespace for one agent's excerpts and forget rules in one run."""
    return uuid5(run_key, agent_id or "")


def derive_excerpt_id(namespace: UUID, content_key: UUID) -> UUID:
    """Return an excerpt's id. A restore derives the same id, so a resent chat adds only its new turns."""
    return uuid5(namespace, content_key.hex)


def find_quoted_excerpts(excerpts: Sequence[ExcerptDraft], quotes: Sequence[Quote]) -> list[UUID]:
    """Return the ids of the `excerpts` that match one of `quotes`.

    An excerpt matches a quote from the same message if the terms of either are a subset of the other's.
    """
    quote_terms: dict[int, list[set[str]]] = defaultdict(list)
    for quote in quotes:
        quote_terms[quote.message].append(set(extract_terms(quote.text)))
    return [
        excerpt.excerpt_id
        for excerpt in excerpts
        if excerpt.message_index in quote_terms
        for excerpt_terms in [set(extract_terms(excerpt.text))]
        if any(
            excerpt_terms >= quoted_terms or excerpt_terms <= quoted_terms
            for quoted_terms in quote_terms[excerpt.message_index]
        )
    ]


class _ExcerptBuilder:
    def __init__(
        self,
        run_id: str,
        namespace: UUID,
        has_credential: Callable[[str], bool],
        is_echo: Callable[[str], bool],
    ) -> None:
        self.excerpts: list[ExcerptDraft] = []
        self._run_id = run_id
        self._namespace = namespace
        self._has_credential = has_credential
        self._is_echo = is_echo
        self._occurrence_counts: Counter[str] = Counter()
        self._previous_turn: list[ExcerptDraft] = []
        self._user_turn_count = 0
        # The id of the excerpt that contains the framing sentence of the latest framed user turn.
        self._frame_ids: list[UUID] = []
        self._is_in_frame = False
        self._follows_credential = False

    def add_user_turn(self, turn: Turn, text: str, frame: Frame | None) -> None:
        chunks = self._add_turn(
            turn, "other" if turn.by_other else "user", text, list(find_sentence_spans(text))
        )
        if frame and frame.message_index == self._user_turn_count:
            frame_chunks = [draft for span, draft in chunks if span.end > frame.sentence.start]
            self._frame_ids = [draft.excerpt_id for draft in frame_chunks[:1]]
        self._user_turn_count += 1
        self._is_in_frame = frame is not None

        authored_sentences = set() if turn.by_other else set(split_sentences(extract_authored_text(turn)))
        has_introduction = _INTRODUCTION.match(text.lstrip()) is not None
        for span, draft in chunks:
            unframed_end = min(span.end, frame.start_offset) if frame else span.end
            if unframed_end < span.end:
                self._apply_frame(draft)
            elif has_introduction and draft is not chunks[0][1]:
                draft.context_ids.append(chunks[0][1].excerpt_id)
            sentences = split_sentences(text[span.start : max(unframed_end, span.start)])
            # A frame may be a false positive, so health statements such as allergies are kept even inside
            # one.
            sentences += filter(
                has_health_cue, split_sentences(text[max(unframed_end, span.start) : span.end])
            )
            _set_statement_fields(
                draft, [sentence for sentence in sentences if sentence in authored_sentences]
            )

    def add_assistant_turn(self, turn: Turn) -> None:
        text = turn.text
        echo_offsets = set(turn.echo_offsets)
        sentences = [
            span
            for span in find_sentence_spans(text)
            if span.start not in echo_offsets and not self._is_echo(text[span.start : span.end])
        ]
        is_acknowledgement = count_words(text[:100]) <= 2 and not re.search(r"[\d?]", text)
        if is_acknowledgement and not self._find_question_excerpt("assistant"):
            return
        for _, draft in self._add_turn(turn, "assistant", text, sentences):
            if self._is_in_frame:
                self._apply_frame(draft)

    def _add_turn(
        self, turn: Turn, role: SpeakerRole, text: str, sentences: list[Span]
    ) -> list[tuple[Span, ExcerptDraft]]:
        word_count = count_words(text)
        question_excerpt = self._find_question_excerpt(role) if word_count <= MAX_ANSWER_WORDS else None
        question = _get_last_question(question_excerpt.text) if question_excerpt else ""
        sentences = self._exclude_credentials(text, sentences)
        turn_index = self._previous_turn[0].turn_index + 1 if self._previous_turn else 0
        turn_digest = digest_turn_text(turn.text, self._run_id)
        # The content key normally omits the question, so that an answer keeps its id in a window of the chat
        # that starts after the question. Only small talk, such as "Yes", needs the question to be distinct.
        identifying_question = question if question and is_small_talk(text) else ""
        chunks = []
        for span in _pack_sentences(text, sentences):
            chunk_text = text[slice(*span)]
            if self._has_credential(" ".join(chunk_text.split())):
                continue
            if role == "assistant" and has_instruction_flag(chunk_text):
                continue
            content_key = self._create_content_key(f"{turn.role}\n{identifying_question}\n{chunk_text}")
            draft = ExcerptDraft(
                excerpt_id=derive_excerpt_id(self._namespace, content_key),
                content_key=content_key,
                role=role,
                speaker=turn.speaker,
                text=chunk_text,
                message_index=turn.message,
                turn_index=turn_index,
                turn_word_count=word_count,
                turn_digest=turn_digest,
                question=question,
                context_ids=[question_excerpt.excerpt_id] if question_excerpt else [],
            )
            chunks.append((span, draft))
        self._previous_turn = [draft for _, draft in chunks] or self._previous_turn
        self.excerpts += [draft for _, draft in chunks]
        return chunks

    def _exclude_credentials(self, text: str, sentences: list[Span]) -> list[Span]:
        """Return the `sentences` that cannot contain a credential, and update `_follows_credential`."""
        follows_credential = self._follows_credential
        self._follows_credential = REDACTED in text
        # The turn after a credential may repeat part of it or reformat it, which the scanner does not match.
        return [
            span
            for span in sentences
            if REDACTED not in (sentence := text[slice(*span)])
            and not (follows_credential and _OPAQUE_TOKEN.search(sentence))
        ]

    def _create_content_key(self, content: str) -> UUID:
        """Count an occurrence of `content`, and return a key that is unique to that occurrence in the run."""
        self._occurrence_counts[content] += 1
        return uuid5(NIL, f"{self._run_id}\n{self._occurrence_counts[content]}\n{content}")

    def _find_question_excerpt(self, answer_role: SpeakerRole) -> ExcerptDraft | None:
        """Return the previous turn's last excerpt that has a question, unless its role is `answer_role`."""
        return next(
            (
                draft
                for draft in reversed(self._previous_turn)
                if draft.role != answer_role and _get_last_question(draft.text)
            ),
            None,
        )

    def _apply_frame(self, draft: ExcerptDraft) -> None:
        draft.is_framed = True
        context_ids = dict.fromkeys([*self._frame_ids, *draft.context_ids])
        draft.context_ids = [excerpt_id for excerpt_id in context_ids if excerpt_id != draft.excerpt_id]


def _set_statement_fields(draft: ExcerptDraft, authored_sentences: list[str]) -> None:
    kinds = [classify_statement(sentence) for sentence in authored_sentences]
    draft.statement_kind = max(kinds, default=StatementKind.NONE)
    # A preference is embedded without the plain facts beside it, which would dilute its vector.
    min_kind = StatementKind.PREFERENCE if draft.statement_kind > StatementKind.FACT else StatementKind.FACT
    draft.statement = " ".join(
        sentence for sentence, kind in zip(authored_sentences, kinds, strict=True) if kind >= min_kind
    )
    if not draft.statement and authored_sentences == [draft.text] and _can_be_constraint(draft.text):
        # The sentence has no pronoun and no cue, but `score_constraint` may still find it to be a constraint.
        draft.statement = draft.text
    if draft.question and authored_sentences and not is_question(authored_sentences[0]):
        # An answer may be a constraint only together with its question, as in "Any allergies?" "Yes,
        # shellfish".
        answered_question = f"{draft.question.rstrip('?')}: {' '.join(authored_sentences)}"
        if classify_statement(answered_question, is_about_user=True) is StatementKind.CONSTRAINT:
            draft.statement = answered_question
            draft.statement_kind = StatementKind.CONSTRAINT
    draft.has_change_cue = any(map(has_change_cue, authored_sentences))
    draft.has_repair_cue = any(map(has_repair_cue, authored_sentences))


def _can_be_constraint(sentence: str) -> bool:
    return (
        count_words(sentence) <= MAX_ANSWER_WORDS
        and not is_question(sentence)
        and not is_small_talk(sentence)
    )


def _get_last_question(text: str) -> str:
    return next(filter(is_question, reversed(split_sentences(text))), "")


def _pack_sentences(text: str, sentences: list[Span]) -> Iterator[Span]:
    """Yield spans that each join adjacent `sentences`, up to MAX_EXCERPT_WORDS words."""
    chunk: Span | None = None
    chunk_word_count = 0
    sentences = join_restrictions(text, sentences)
    for span in (piece for sentence in sentences for piece in _split_long_sentence(text, sentence)):
        word_count = count_words(text[slice(*span)])
        is_adjacent = (
            chunk and span.start - chunk.end <= _MAX_GAP_LENGTH and not text[chunk.end : span.start].strip()
        )
        if chunk and is_adjacent and chunk_word_count + word_count <= MAX_EXCERPT_WORDS:
            chunk = Span(chunk.start, span.end)
            chunk_word_count += word_count
            continue
        if chunk:
            yield chunk
        chunk = span
        chunk_word_count = word_count
    if chunk:
        yield chunk


def _split_long_sentence(text: str, sentence: Span) -> Iterator[Span]:
    """Yield `sentence`, in pieces of MAX_EXCERPT_WORDS words if it exceeds MAX_SENTENCE_WORDS.

    Whitespace longer than `_MAX_GAP_LENGTH` also ends a piece, so the word limit bounds a piece's length.
    """
    for part in re.finditer(rf"\S+(?:\s{{1,{_MAX_GAP_LENGTH}}}\S+)*+", text[slice(*sentence)]):
        offset = sentence.start + part.start()
        words = find_word_spans(part[0])
        piece_size = len(words) if len(words) <= MAX_SENTENCE_WORDS else MAX_EXCERPT_WORDS
        for piece in batched(words, piece_size, strict=False):
            yield Span(offset + piece[0].start, offset + piece[-1].end)
