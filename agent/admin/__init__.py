from agent.admin import cycles, knowledge

__all__ = ["cycles", "knowledge"]
