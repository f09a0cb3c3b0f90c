"""What an operator writes, and what an operator is told."""
