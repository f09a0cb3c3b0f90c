from fleet.admin import alerts, control, diagnoses, logs, money, notes, notices, rentals, reports, trends

__all__ = ["alerts", "control", "diagnoses", "logs", "money", "notes", "notices", "rentals", "reports", "trends"]
