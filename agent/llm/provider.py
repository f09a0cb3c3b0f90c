"""litellm takes seconds to import, so it is loaded only when a model is about to be called."""

import logging
import os
from functools import cache
from typing import Any


@cache
def litellm() -> Any:
    # Without these, litellm downloads a price list, and reads any .env that it finds.
    os.environ.update(LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_MODE="PRODUCTION")
    os.environ.update(LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True")
    import litellm as library

    switches = {"telemetry": False, "suppress_debug_info": True, "disable_hf_tokenizer_download": True}
    for name, value in switches.items():
        setattr(library, name, value)
    logging.getLogger("LiteLLM").handlers.clear()  # litellm's lines then pass through our log, which is scrubbed.
    return library
