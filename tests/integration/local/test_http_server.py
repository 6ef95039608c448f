"""The HTTP server of the local AWS endpoint."""


def test_local_endpoint_accepts_empty_s3_object(runtime):
    s3 = runtime.aws.create_client("s3")
    object_location = {"Bucket": runtime.aws.bucket, "Key": "inbox/empty.json"}

    s3.put_object(Body=b"", **object_location)

    assert s3.get_object(**object_location)["Body"].read() == b""
