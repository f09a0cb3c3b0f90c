"""The ledger, and Vast.ai's own figures to check it against."""
