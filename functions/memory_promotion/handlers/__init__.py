"""The handlers of the Lambda functions, one module for each, and the code that they share."""
