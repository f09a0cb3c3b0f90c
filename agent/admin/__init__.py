from agent.admin import cycles, diagnose, knowledge

__all__ = ["cycles", "diagnose", "knowledge"]
