"""A second Strands agent recalls what Ada told the first."""

import os

from scripted_strands import ScriptedModel
from strands import Agent

from memory_promotion.client import Client
from memory_promotion.integrations.strands import GovernedMemory

client = Client(os.environ["MEMPROM_URL"], os.environ["MEMPROM_TOKEN"])
model = ScriptedModel()  # or any Strands model

memory = GovernedMemory(client, user_id="ada")
Agent(model, memory_manager=memory, callback_handler=None)("I'm allergic to peanuts.")

# Extraction is asynchronous. Wait for it here, because the next conversation starts immediately.
client.run(memory.store.run_id, user_id="ada", wait=30)

agent = Agent(model, memory_manager=GovernedMemory(client, user_id="ada"), callback_handler=None)
agent("Which foods are unsafe for me?")
print("The model was sent:\n", *(block["text"] for block in model.requests[-1]["messages"][-1]["content"]))
