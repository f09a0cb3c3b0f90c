from django.apps import AppConfig


class AgentConfig(AppConfig):
    name = "agent"

    def ready(self) -> None:
        from agent import fresh_summary
        from agent.conversation.inbox import hear
        from agent.knowledge.holds import kept_instances
        from agent.knowledge.store import on_feedback
        from agent.model_costs import model_cost
        from fleet.money.statements import model_cost_asked
        from fleet.signals import holds_asked, operator_spoke, words_changed

        operator_spoke.connect(hear)
        model_cost_asked.connect(model_cost)
        holds_asked.connect(kept_instances)
        operator_spoke.connect(on_feedback)
        words_changed.connect(fresh_summary.notice)
