"""Files of public models, downloaded once into the Hugging Face cache."""

import logging
import os
from dataclasses import dataclass

from memory_promotion.domain.errors import MemoryPromotionError

logger = logging.getLogger(__name__)

# In seconds. httpcore2 passes its connect timeout to epoll, which raises OverflowError above 2**31 ms.
MAX_ETAG_TIMEOUT_SECONDS = 86_400


@dataclass(frozen=True)
class HubModel:
    repository: str
    revision: str
    # `SetupError` for a model that is loaded at startup, and `Unavailable` for one loaded on first use.
    error_type: type[MemoryPromotionError]

    def fetch_file(self, name: str) -> str:
        """Return the local path of the file `name`, downloading it only if it is not cached."""
        # huggingface_hub reads HF_HUB_DISABLE_TELEMETRY on import.
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

        cached_path = try_to_load_from_cache(self.repository, name, revision=self.revision)
        if isinstance(cached_path, str):
            return cached_path
        logger.info("Downloading %s of %s (first run only)", name, self.repository)
        # HF_HUB_ETAG_TIMEOUT, often set very high for a proxy, overrides the `etag_timeout` argument.
        constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_ETAG_TIMEOUT_SECONDS)
        try:
            return hf_hub_download(self.repository, name, revision=self.revision)
        except Exception as error:  # the hub, its HTTP client and its Xet client share no base class
            raise self.error_type(
                f"Could not download {name} of {self.repository}: {error}\nCheck the network and try again, "
                "or set HF_HOME to a Hugging Face cache that holds the model."
            ) from error
