"""Measurements of speed and memory. Each runs as `python -m benchmarks.NAME`, in a temporary home, on loopback."""
