"""The database and the bucket of the simulated service, with fault injection."""

import json
import re

_ROUTINE_PATTERN = re.compile(r"memory\.(\w+)")


class FaultyDatabase:
    """Wraps `database` with fault injection. If `cluster` is set, the Data API double also returns errors."""

    def __init__(self, scheduler, database, cluster=None):
        self._scheduler = scheduler
        self._database = database
        self._cluster = cluster
        self.accessed_run_ids = set()

    def execute_query(self, statement, **parameters):
        def execute_with_faults():
            if self._cluster and self._scheduler.draw_fault("data api: paused"):
                self._cluster.paused_call_count = self._scheduler.random.randint(1, 3)
            if self._cluster and self._scheduler.draw_fault("data api: reply lost"):
                self._cluster.next_response_error = self._scheduler.random.choice(
                    ["StatementTimeoutException", "InternalServerErrorException", "ThrottlingException"]
                )
            self.accessed_run_ids.add((json.loads(parameters["access"]) or {}).get("run_id"))
            try:
                return self._database.execute_query(statement, **parameters)
            finally:
                if self._cluster:
                    self._cluster.next_response_error = None

        return self._scheduler.call_with_faults(
            "database", _ROUTINE_PATTERN.search(statement)[1], execute_with_faults
        )


class SimulatedBucket:
    """An in-memory artifact store. As on S3, each object takes one call, so a batch can fail partway."""

    def __init__(self, scheduler):
        self._scheduler = scheduler
        self.objects = {}
        self.written_keys = set()

    def put_objects(self, artifacts):
        for key, content in artifacts.items():
            self._call_with_faults("put", self._store_object, key, content)

    def get_object(self, key):
        return self._call_with_faults("get", self.objects.get, key, (None,))[0]

    def delete_objects(self, keys):
        for key in keys:
            self._call_with_faults("delete", self.objects.pop, key, None)

    def list_objects(self, key_prefix, after=""):
        def list_matching_objects():
            keys = sorted(key for key in self.objects if key.startswith(f"{key_prefix}/") and key > after)
            return [(key, self.objects[key][1]) for key in keys]

        yield from self._call_with_faults("list", list_matching_objects)

    def delete_by_prefixes(self, key_prefixes):
        self.delete_objects([key for key_prefix in key_prefixes for key, _ in self.list_objects(key_prefix)])

    def _store_object(self, key, content):
        self.objects[key] = content, self._scheduler.now
        self.written_keys.add(key)

    def _call_with_faults(self, name, operation, *arguments):
        return self._scheduler.call_with_faults("bucket", name, lambda: operation(*arguments))
