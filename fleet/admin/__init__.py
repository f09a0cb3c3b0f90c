from fleet.admin import control, logs, rentals

__all__ = ["control", "logs", "rentals"]
