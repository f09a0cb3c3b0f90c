"""Our own database: readying, backing up and restoring it."""
