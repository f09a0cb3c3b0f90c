"""Directives, lessons and proposals."""
