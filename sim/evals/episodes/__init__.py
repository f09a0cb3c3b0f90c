"""Evals in dollars: hours of simulated time, played by a model, by rules alone and by scripts."""
