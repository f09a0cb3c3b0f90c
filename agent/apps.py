from django.apps import AppConfig


class AgentConfig(AppConfig):
    name = "agent"

    def ready(self) -> None:
        from agent.costs import model_cost
        from fleet.statements import model_cost_asked

        model_cost_asked.connect(model_cost)
