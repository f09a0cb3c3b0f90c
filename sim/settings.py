"""Settings for runs against the simulator. Nothing here can reach the real Vast.ai or Curio."""

import json
import os
from datetime import datetime

from proofherd.settings import *  # noqa: F403
from sim.clock import ScaledClock

SIMULATED = True
CONNECT = "sim.demo.connect"
VAST_API_KEY, VAST_URL, CURIO_DSN = "", "http://127.0.0.1:1", None
NOTIFY, PING_URL, MARKET_URL = [], "", ""
# Simulated supervisors report only if they are given a URL, though they use no socket.
PUBLIC_URL = "http://127.0.0.1:1"

# The demo sets this for its children, so that all share one simulator and one time.
if _shared := json.loads(os.environ.get("PROOFHERD_DEMO", "{}")):
    VAST_API_KEY, VAST_URL, TICK_SPEED = _shared["key"], _shared["url"], _shared["speed"]
    CLOCK = ScaledClock(datetime.fromisoformat(_shared["start"]), _shared["real_start"], TICK_SPEED)
