"""Detection of sentences that repeat served context."""

from memory_promotion.domain.excerpts.echoes import EchoDetector

QUESTION = "What is the sourdough starter called?"


def test_detector_matches_served_statement_but_not_served_question():
    detector = EchoDetector([QUESTION, "The user lives in Paris."])

    assert detector.is_echo("You live in Paris.")
    assert not detector.is_echo(QUESTION)
