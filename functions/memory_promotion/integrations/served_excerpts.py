"""Tracks the excerpts served to each run, so that the service can drop the assistant's copies of them."""

import re
from collections import OrderedDict
from threading import Lock
from typing import Any

from memory_promotion.domain.context_markup import RECALLED_MEMORY_TAG

MAX_TRACKED_RUNS = 256
MAX_EXCERPTS_PER_RUN = 200
EXCERPT_ELEMENT_PATTERN = re.compile(r"<excerpt [^<>]*>([^<]*)</excerpt>")


class ServedExcerpts:
    """An in-process cache of excerpt markup by run id, since checkpoints must not hold stored text."""

    def __init__(self) -> None:
        self._elements_by_run: OrderedDict[str, list[str]] = OrderedDict()
        self._lock = Lock()

    def add_block(self, run_id: str, block: str) -> None:
        new_elements = [match[0] for match in EXCERPT_ELEMENT_PATTERN.finditer(block)]
        if not new_elements:
            return
        with self._lock:
            elements = [*self._elements_by_run.pop(run_id, []), *new_elements]
            # An excerpt that is served again counts as the most recent.
            newest_elements = list(dict.fromkeys(reversed(elements)))[:MAX_EXCERPTS_PER_RUN]
            self._elements_by_run[run_id] = newest_elements[::-1]
            if len(self._elements_by_run) > MAX_TRACKED_RUNS:
                self._elements_by_run.popitem(last=False)

    def move_run(self, old_run_id: str, new_run_id: str) -> None:
        with self._lock:
            elements = self._elements_by_run.pop(old_run_id, [])
        self.add_block(new_run_id, "".join(elements))

    def build_messages(self, run_id: str) -> list[dict[str, Any]]:
        """Return a system message with the run's excerpts, if any. The service does not store it."""
        with self._lock:
            elements = "\n".join(self._elements_by_run.get(run_id, []))
        if not elements:
            return []
        return [
            {
                "role": "system",
                "content": f"<{RECALLED_MEMORY_TAG}>\n{elements}\n</{RECALLED_MEMORY_TAG}>",
                "tool_calls": [],
            }
        ]
