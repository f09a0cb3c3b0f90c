"""What we know of machines: their records, stances and offers."""
