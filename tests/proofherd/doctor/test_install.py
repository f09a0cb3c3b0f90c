import pytest

from proofherd.doctor.install import model


@pytest.mark.parametrize(
    ("name", "status", "phrase"),
    [("anthropic/claude-x", "failed", "needs a key"), ("ollama/llama3", "warning", "may need OLLAMA_API_BASE")],
)
def test_only_a_model_that_needs_a_key_fails_for_want_of_one(settings, name, status, phrase):
    settings.MODEL = name
    found, text = model()
    assert (found, phrase in text) == (status, True), text
