"""The agent's routes under /api."""

from ninja import Router

router = Router()
router.add_router("", "agent.api.actions.router")
router.add_router("", "agent.api.alerts.router")
router.add_router("", "agent.api.knowledge.router")
router.add_router("", "agent.api.holds.router")
router.add_router("", "agent.api.perf.router")
router.add_router("", "agent.api.conversation.router")
router.add_router("", "agent.api.diagnoses.router")
