"""An artifact store on S3. The bucket must be unversioned, or deleted text would remain in old versions."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from itertools import batched
from typing import TYPE_CHECKING

from memory_promotion.adapters.aws.errors import translate_aws_errors
from memory_promotion.adapters.concurrency import map_concurrently
from memory_promotion.domain.errors import TooLarge, Unavailable

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

_MAX_KEYS_PER_DELETE = 1_000


class S3ArtifactStore:
    def __init__(self, client: S3Client, bucket: str, max_bytes: int | None = None) -> None:
        self._client = client
        self._bucket = bucket
        self._max_bytes = max_bytes

    def put_objects(self, artifacts: Mapping[str, bytes]) -> None:
        with translate_aws_errors("S3"):
            map_concurrently(
                lambda key: self._client.put_object(Bucket=self._bucket, Key=key, Body=artifacts[key]),
                [*artifacts],
            )

    def get_object(self, key: str) -> bytes | None:
        with translate_aws_errors("S3"):
            try:
                response = self._client.get_object(Bucket=self._bucket, Key=key)
            except self._client.exceptions.NoSuchKey:
                return None
            if self._max_bytes and response["ContentLength"] > self._max_bytes:
                response["Body"].close()
                raise TooLarge(f"The object is over the limit of {self._max_bytes} bytes.")
            return response["Body"].read()

    def delete_objects(self, keys: Sequence[str]) -> None:
        for batch in batched(keys, _MAX_KEYS_PER_DELETE):
            with translate_aws_errors("S3"):
                response = self._client.delete_objects(
                    Bucket=self._bucket, Delete={"Objects": [{"Key": key} for key in batch], "Quiet": True}
                )
            # DeleteObjects reports failures per key, with HTTP 200.
            if errors := response.get("Errors"):
                raise Unavailable(f"S3 did not delete {len(errors)} objects ({errors[0].get('Code')}).")

    def list_objects(self, key_prefix: str, after: str = "") -> Iterator[tuple[str, datetime]]:
        paginator = self._client.get_paginator("list_objects_v2")
        with translate_aws_errors("S3"):
            for page in paginator.paginate(
                Bucket=self._bucket, Prefix=f"{key_prefix}/", StartAfter=after or key_prefix
            ):
                yield from ((entry["Key"], entry["LastModified"]) for entry in page.get("Contents", []))

    def delete_by_prefixes(self, key_prefixes: Sequence[str]) -> None:
        key_lists = map_concurrently(
            lambda key_prefix: [key for key, _ in self.list_objects(key_prefix)], key_prefixes
        )
        self.delete_objects([key for keys in key_lists for key in keys])
