"""Translates botocore errors for all AWS adapters."""

from collections.abc import Iterator
from contextlib import contextmanager

from botocore.exceptions import BotoCoreError, ClientError

from memory_promotion.domain.errors import Unavailable


def get_error_code(error: ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")


@contextmanager
def translate_aws_errors(service: str) -> Iterator[None]:
    """Convert botocore errors to `Unavailable`.

    Access denial is treated as transient too, so that the work is retried after the policy is corrected.
    """
    try:
        yield
    except ClientError as error:
        raise Unavailable(f"{service} returned {get_error_code(error)}.") from error
    except BotoCoreError as error:
        raise Unavailable(f"{service} cannot be reached ({type(error).__name__}).") from error
