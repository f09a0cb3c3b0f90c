"""The fleet's state, worked up for people and the model to read."""
