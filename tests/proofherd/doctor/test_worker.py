import pytest

from proofherd.doctor.worker import environment
from tests.proofherd.doctor.conftest import WORKER_ENV, finding, says


@pytest.mark.parametrize(
    ("changes", "status", "phrase"),
    [
        ({"TUNNEL_COMMAND": ""}, "warning", "PROOFHERD_WORKER_TUNNEL_COMMAND"),
        ({"TUNNEL_COMMAND": "", "CURIO_DB_HOST": "db.internal"}, "ok", "are set"),
        ({"CURIO_DB_PASSWORD": ""}, "warning", "default password"),
        ({"CURIO_DB_USER": "reader"}, "warning", "same database user"),
        ({"FULLNODE_API_INFO": ""}, "warning", "PROOFHERD_WORKER_FULLNODE_API_INFO"),
        ({"CURIO_LAYERS": "snark-provider, post"}, "warning", "refuse to boot"),
        ({"TUNNEL_KEY": "planted" * 60}, "warning", "check PROOFHERD_WORKER_TUNNEL_KEY"),
        ({"BLOB": "planted" * 5000}, "failed", "too many"),
        ({"OOPS": "tunnel --key planted-vast-key"}, "failed", "PROOFHERD_WORKER_OOPS would give"),
    ],
)
def test_what_a_worker_would_lack_is_named_and_no_value_is_shown(db, settings, changes, status, phrase):
    settings.VAST_API_KEY, settings.CURIO_DSN = "planted-vast-key", "postgresql://reader@127.0.0.1:1/db"
    settings.WORKER_ENV = WORKER_ENV | changes
    found, text = environment()
    assert (found, phrase in text, "planted" in text) == (status, True, False), text


def test_layers_that_would_not_prove_or_would_take_post_get_a_warning(sound, settings):
    def write(title, config):
        sound.sim.db.execute("UPDATE harmony_config SET config = %s WHERE title = %s", [config, title])

    write("base", "[Subsystems]\nEnableWindowPost = true")
    says("Layers", "warning", "Turn EnableWindowPost off")
    write("snark-provider", "[Subsystems]\nEnableWindowPost = false")
    says("Layers", "warning", "no proof", "[Cuzk] Address")
    assert "PoSt" not in finding("Layers").text
    write("base", "Secret = planted")
    says("Layers", "warning", "base is not valid TOML: mend")
    settings.WORKER_ENV["CURIO_LAYERS"] = "gpu"
    write("base", "")
    says("Layers", "warning", "no layer gpu")
