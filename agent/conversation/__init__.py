"""What the operator and the model have said to each other."""
