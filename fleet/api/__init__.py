from ninja import Router

router = Router()
router.add_router("", "fleet.api.control.router")
router.add_router("", "fleet.api.earnings.router")
router.add_router("", "fleet.api.exports.router")
router.add_router("", "fleet.api.halts.router")
router.add_router("", "fleet.api.instances.router")
router.add_router("", "fleet.api.ledger.router")
router.add_router("", "fleet.api.tokens.router")
router.add_router("", "fleet.api.trends.router")
router.add_router("", "fleet.api.machines.router")
router.add_router("", "fleet.api.notes.router")
router.add_router("", "fleet.api.rentals.router")
router.add_router("", "fleet.api.schedule.router")

# The Go manager's operator routes. They give their whole paths, since not all are under /api.
go = Router()
for _subject in ("status", "market", "rentals", "machines"):
    go.add_router("", f"fleet.api.{_subject}.go")
