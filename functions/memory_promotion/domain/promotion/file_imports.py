"""The runs that `memprom import` and `memprom ingest` create for records that have no `runId`."""

import re

# The suffix is a content hash. Any edit of the file changes the hash, so a new run id does not imply new
# statements.
CONTENT_RUN_ID_PATTERN = re.compile("(import|ingest)-[0-9a-f]{24}")


def is_content_run_id(run_id: str | None) -> bool:
    return bool(run_id and CONTENT_RUN_ID_PATTERN.fullmatch(run_id))
