"""The policy's settings by the question that they answer, in the order of the admin's form and of the manual."""

GROUPS: dict[str, tuple[str, ...]] = {
    "Control": ("mode", "paused", "time_zone"),
    "Limits on money": ("max_dph", "daily_budget", "max_instances"),
    "Size of the fleet": ("sizing", "target_rate", "min_instances", "max_wait_minutes", "tasks"),
    "When work stops": ("idle_rate", "idle_minutes", "park_hours", "hold_hours"),
    "Which machines to rent": (
        *("offer_filter", "min_rate", "max_cost_per_proof", "max_latency_ms"),
        *("challengers", "nominal_rates"),
    ),
    "What runs on them": ("image", "layout", "disk_gb", "allow_newer_curio", "legacy_networks"),
    "The proof market": ("fil_usd", "scout_hours", "switch_market"),
}
