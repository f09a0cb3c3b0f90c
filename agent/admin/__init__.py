from agent.admin import cycles, diagnose, holds, knowledge

__all__ = ["cycles", "diagnose", "holds", "knowledge"]
