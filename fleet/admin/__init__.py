from fleet.admin import control, diagnoses, logs, money, rentals, reports

__all__ = ["control", "diagnoses", "logs", "money", "rentals", "reports"]
