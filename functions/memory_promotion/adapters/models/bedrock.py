"""Chat models on Amazon Bedrock, through Converse."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from botocore.exceptions import ClientError

from memory_promotion.adapters.aws.errors import get_error_code, translate_aws_errors
from memory_promotion.adapters.models.chat import (
    TRUNCATION_MESSAGE,
    Question,
    UnusableReply,
    parse_json_response,
)
from memory_promotion.domain.errors import ModelFault

if TYPE_CHECKING:
    from mypy_boto3_bedrock_runtime import BedrockRuntimeClient
    from mypy_boto3_bedrock_runtime.type_defs import InferenceConfigurationTypeDef

MAX_OUTPUT_TOKENS = 4_096


@contextmanager
def translate_bedrock_errors() -> Iterator[None]:
    with translate_aws_errors("Bedrock"):
        try:
            yield
        except ClientError as error:
            if get_error_code(error) != "ValidationException":
                raise
            # Drop the cause, whose message can quote the request.
            raise ModelFault(
                "Bedrock rejected the request (ValidationException). Check the model id, and whether the "
                "model needs an inference profile in this region."
            ) from None


class BedrockChat:
    """Queries a chat model through Converse, with the timeouts and retries of the boto3 `client`.

    The response is the input of a forced tool call, because not every model accepts an output schema.
    """

    def __init__(self, client: BedrockRuntimeClient, model_id: str) -> None:
        self.name = f"bedrock:{model_id}"
        self._client = client
        self._model_id = model_id
        self._inference_config: InferenceConfigurationTypeDef = {"maxTokens": MAX_OUTPUT_TOKENS}
        # Nova calls tools most reliably at temperature 0. Some other models reject the parameter.
        if "amazon.nova" in model_id:
            self._inference_config["temperature"] = 0

    def answer(self, question: Question) -> object:
        # Nova allows no other keyword at the top of a schema.
        schema = {key: question.schema[key] for key in ("type", "properties", "required")}
        with translate_bedrock_errors():
            try:
                response = self._client.converse(
                    modelId=self._model_id,
                    system=[{"text": question.instructions}],
                    messages=[{"role": "user", "content": [{"text": question.data}]}],
                    inferenceConfig=self._inference_config,
                    toolConfig={
                        "tools": [
                            {
                                "toolSpec": {
                                    "name": question.name,
                                    "description": "Takes your answer.",
                                    "inputSchema": {"json": schema},
                                }
                            }
                        ],
                        "toolChoice": {"tool": {"name": question.name}},
                    },
                )
            except self._client.exceptions.ModelErrorException:
                # Nova reports a malformed or truncated tool call with this exception.
                raise UnusableReply("it was a malformed or unfinished tool call") from None

        stop_reason = response["stopReason"]
        if stop_reason not in ("end_turn", "tool_use"):
            raise UnusableReply(
                TRUNCATION_MESSAGE if stop_reason == "max_tokens" else f"it stopped with {stop_reason}"
            )
        for block in response["output"]["message"]["content"]:
            if "toolUse" in block and block["toolUse"]["name"] == question.name:
                return block["toolUse"]["input"]
        # Some models ignore the forced tool, and write its input as text.
        with suppress(UnusableReply):
            blocks = response["output"]["message"]["content"]
            return parse_json_response("".join(block.get("text", "") for block in blocks))
        raise UnusableReply("it did not call the tool")
