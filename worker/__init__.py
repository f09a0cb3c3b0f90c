"""The supervisor that runs on a rented machine. It uses the standard library only."""
