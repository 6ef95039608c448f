"""One LangChain agent serves many users, and recalls Ada's statement in her next conversation only."""

import os
from dataclasses import dataclass

from langchain.agents import create_agent
from scripted_langchain import ScriptedModel

from memory_promotion.client import Client
from memory_promotion.integrations.langchain import MemoryMiddleware


@dataclass
class Caller:
    user_id: str


client = Client(os.environ["MEMPROM_URL"], os.environ["MEMPROM_TOKEN"])
model = ScriptedModel()  # or any LangChain model

memory = MemoryMiddleware(client, user_id=lambda runtime: runtime.context.user_id)
agent = create_agent(model, middleware=[memory], context_schema=Caller)
result = agent.invoke({"messages": "I'm allergic to peanuts."}, context=Caller("ada"))

# Extraction is asynchronous. Wait for it here, because the next conversation starts immediately.
client.run(result["memory_run"]["run_id"], user_id="ada", wait=30)

for user_id in ("bob", "ada"):
    agent.invoke({"messages": "Which foods are unsafe for me?"}, context=Caller(user_id))
    print(f"For {user_id}, the model was sent:\n{model.requests[-1][-1].content}\n")
