"""The contract of the artifact store port, tested on the directory and S3 adapters."""

from uuid import uuid4

import pytest

from memory_promotion.adapters.aws.s3 import S3ArtifactStore
from memory_promotion.adapters.directory_artifacts import DirectoryArtifactStore
from memory_promotion.domain.errors import Unavailable


@pytest.fixture(params=["directory", "s3"])
def store_type(request):
    return request.param


@pytest.fixture
def store(store_type, tmp_path, aws):
    if store_type == "directory":
        return DirectoryArtifactStore(tmp_path / "artifacts")
    aws.s3.create_bucket(Bucket=(bucket := str(uuid4())))
    return S3ArtifactStore(aws.s3, bucket)


def test_get_returns_content_of_last_put(store):
    artifacts = {f"tenants/t/runs/{index % 3}/text-{index}": f"語 {index}".encode() for index in range(25)}
    store.put_objects(dict.fromkeys(artifacts, b"earlier"))

    store.put_objects(artifacts)

    assert {key: store.get_object(key) for key in artifacts} == artifacts


def test_delete_is_idempotent_and_keeps_other_objects(store):
    store.put_objects({"a/one": b"1", "a/two": b"2"})

    store.delete_objects(["a/one", "a/never-there"])
    store.delete_objects(["a/one"])
    store.delete_objects([])

    assert (store.get_object("a/one"), store.get_object("a/two")) == (None, b"2")


def test_missing_store_raises_unavailable(store_type, tmp_path, aws):
    (tmp_path / "file").touch()
    store = (
        DirectoryArtifactStore(tmp_path / "file")
        if store_type == "directory"
        else S3ArtifactStore(aws.s3, "no-such-bucket")
    )

    with pytest.raises(Unavailable):
        store.get_object("a/one")


def test_list_is_limited_to_prefix_and_resumes_after_any_key(store):
    expected_keys = ["a/1/x", "a/1/y", "a/2", "a/3/deep/z"]
    store.put_objects(dict.fromkeys([*expected_keys, "a-b/1", "b/1"], b"x"))

    for start_index, after_key in enumerate(["", *expected_keys]):
        assert [key for key, _ in store.list_objects("a", after_key)] == expected_keys[start_index:]
    assert list(store.list_objects("nothing")) == []


def test_delete_by_prefix_removes_only_keys_under_the_prefix(store):
    store.put_objects(dict.fromkeys(["a/1/x", "a/1/deep/y", "a/10/x"], b"x"))

    store.delete_by_prefixes(["a/1", "a/never-there"])

    assert [key for key, _ in store.list_objects("a")] == ["a/10/x"]
