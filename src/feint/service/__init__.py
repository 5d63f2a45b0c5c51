"""The decision service, and the means to read its store from Python."""
