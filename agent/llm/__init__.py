"""Calls to the language model, and the loop that joins it to tools."""
