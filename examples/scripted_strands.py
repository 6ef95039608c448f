"""A Strands model that needs no API key. It returns scripted responses, and records its requests."""

import json
from uuid import uuid4

from strands.models import Model


class ScriptedModel(Model):
    """A response is a text, or a pair of a tool name and its arguments. The default is "Noted."."""

    def __init__(self, *responses):
        self.responses = list(responses)
        self.requests = []

    async def stream(self, messages, tool_specs=None, system_prompt=None, **options):
        self.requests.append({"system": system_prompt, "messages": messages, **options})
        response = self.responses.pop(0) if self.responses else "Noted."
        yield {"messageStart": {"role": "assistant"}}
        if isinstance(response, str):
            yield {"contentBlockDelta": {"delta": {"text": response}}}
        else:
            yield {
                "contentBlockStart": {"start": {"toolUse": {"name": response[0], "toolUseId": uuid4().hex}}}
            }
            yield {"contentBlockDelta": {"delta": {"toolUse": {"input": json.dumps(response[1])}}}}
        yield {"contentBlockStop": {}}
        yield {"messageStop": {"stopReason": "end_turn" if isinstance(response, str) else "tool_use"}}

    def get_config(self):
        return {"context_window_limit": 200_000}

    def update_config(self, **config):
        raise NotImplementedError

    def structured_output(self, *arguments, **options):
        raise NotImplementedError
