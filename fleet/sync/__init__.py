"""Inward: what Vast.ai, Curio and workers say becomes our rows."""
