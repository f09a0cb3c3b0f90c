"""The cost benchmark: our rules, and our readings of other tools' rules, in one simulated market."""
