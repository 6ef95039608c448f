"""HTTP requests for policies, preferences and contexts."""

from urllib.parse import quote

from tests.support.api.tenant import assert_success


def put_directive(caller, path, text, **ids):
    return caller.http.put(caller.url + quote(path), json={"text": text, **ids}, headers=caller.headers)


def delete_directive(caller, path, **ids):
    return caller.http.delete(caller.url + quote(path), params=ids, headers=caller.headers)


def request_context(caller, query, **fields):
    return assert_success(caller.post("/context", query=query, **fields))
