from django.apps import AppConfig


class AgentConfig(AppConfig):
    name = "agent"

    def ready(self) -> None:
        from agent.conversation import hear
        from agent.costs import model_cost
        from agent.knowledge import on_feedback
        from fleet.signals import operator_spoke
        from fleet.statements import model_cost_asked

        operator_spoke.connect(hear)
        model_cost_asked.connect(model_cost)
        operator_spoke.connect(on_feedback)
