"""The processes of `proofherd serve`, and their broker."""
