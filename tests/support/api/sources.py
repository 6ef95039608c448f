"""Calls the source routes as an admin of one tenant."""

from tests.support.api.tenant import assert_success, wait_until


class SourceClient:
    def __init__(self, tenant, **claims):
        self.admin = tenant.make_caller("admin", subject="admin", **claims)

    def send_request(self, method, source_id, **body):
        url = f"{self.admin.url}/sources/{source_id}"
        return self.admin.http.request(method, url, json=body or None, headers=self.admin.headers)

    def put_source(self, source_id, text, **fields):
        wait_until(
            lambda: (
                assert_success(self.send_request("PUT", source_id, text=text, **fields))["status"]
                == "indexed"
            )
        )

    def delete_source(self, source_id):
        assert_success(self.send_request("DELETE", source_id))
