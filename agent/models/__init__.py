from agent.models.cycles import Cycle, Memory

__all__ = ["Cycle", "Memory"]
