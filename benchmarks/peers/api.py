"""A minimal client of the HTTP API."""

from typing import Any

import httpx


class ApiClient:
    def __init__(self, url: str, token: str) -> None:
        self._url = url
        self._http = httpx.Client(headers={"Authorization": f"Bearer {token}"}, timeout=60, trust_env=False)

    def send_request(self, method: str, path: str, body: dict[str, Any] | None = None) -> Any:
        response = self._http.request(method, self._url + path, json=body)
        if not response.is_success:
            message = f"{method} {path} returned {response.status_code}: {response.text}"
            raise httpx.HTTPStatusError(message, request=response.request, response=response)
        return response.json() if response.content else None

    def close(self) -> None:
        self._http.close()
