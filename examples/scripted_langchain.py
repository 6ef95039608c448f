"""A LangChain model that needs no API key. It returns scripted responses, and records its requests."""

from uuid import uuid4

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult


class ScriptedModel(BaseChatModel):
    """A response is a text, or a pair of a tool name and its arguments. The default is "Noted."."""

    responses: list
    requests: list

    def __init__(self, *responses):
        super().__init__(responses=list(responses), requests=[])

    def _generate(self, messages, stop=None, run_manager=None, **options):
        self.requests.append(messages)
        response = self.responses.pop(0) if self.responses else "Noted."
        if isinstance(response, str):
            message = AIMessage(response)
        else:
            message = AIMessage(
                "", tool_calls=[{"name": response[0], "args": response[1], "id": uuid4().hex}]
            )
        return ChatResult(generations=[ChatGeneration(message=message)])

    def bind_tools(self, tools, **options):
        return self

    @property
    def _llm_type(self):
        return "scripted"
