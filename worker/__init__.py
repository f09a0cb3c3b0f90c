"""The supervisor that runs on a rented machine. Standard library only, Python 3.10 or later."""
