"""Each module's `run_client_scenario(create_client, tenant)` calls one feature's routes through the client.

`create_client` returns a client with the token of a `Caller`. The client's tests fail if any route is called
by no scenario.
"""
