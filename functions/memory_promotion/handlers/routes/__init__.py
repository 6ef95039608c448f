"""The operations of the HTTP API. `wiring.ROUTES` defines their paths and scopes."""
