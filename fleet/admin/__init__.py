from fleet.admin import control, logs, money, rentals, reports

__all__ = ["control", "logs", "money", "rentals", "reports"]
