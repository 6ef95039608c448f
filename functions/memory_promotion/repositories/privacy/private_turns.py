"""Stores which turns of a run are private."""

from memory_promotion.domain.excerpts.private_turns import PrivateTurns
from memory_promotion.domain.promotion.run_claim import Run
from memory_promotion.repositories.database import Repository


class PrivateTurnRepository(Repository):
    def store_private_turns(self, run: Run, private_turns: PrivateTurns | None) -> bool:
        """Store `private_turns`. Store nothing and return False if `run.private_turns` is out of date."""
        rows = self._call_routine(
            "store_private_turns", private_turns=private_turns, private_turns_read=run.private_turns
        )
        return bool(rows[0])
