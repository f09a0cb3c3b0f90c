from agent.models.conversation import Compaction, Message, Voice
from agent.models.cycles import Cycle, Memory
from agent.models.holds import Detour, Hold
from agent.models.knowledge import Decision, Knowledge, Proposal

__all__ = ["Compaction", "Cycle", "Decision", "Detour", "Hold", "Knowledge", "Memory", "Message", "Proposal", "Voice"]
