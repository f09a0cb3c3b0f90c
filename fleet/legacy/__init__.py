"""Brings in the Go manager's state.db: `source` reads it, `rows` types it, `store` keeps it, `report` tells of it."""
