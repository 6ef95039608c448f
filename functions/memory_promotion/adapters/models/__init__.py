"""Hosted models. This module imports nothing, so that a Lambda function loads only the client it uses."""
