from fleet.admin import alerts, control, diagnoses, logs, money, notes, rentals, reports

__all__ = ["alerts", "control", "diagnoses", "logs", "money", "notes", "rentals", "reports"]
