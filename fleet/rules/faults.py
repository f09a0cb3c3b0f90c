"""Each way in which one instance can fail."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta

from fleet.rules.demand import HOUR
from fleet.rules.hindrances import hindrance
from fleet.rules.lifecycle import STATUS_GRACE, Phase, Stage
from fleet.rules.record import PRIOR_BOOT_CHANCE, PRIOR_BOOT_HOURS
from fleet.rules.state import SECOND_THOUGHTS, FleetState, InstanceState, Link
from fleet.rules.words import span

# A container calls home within a minute of starting.
REPORT_LIMIT = timedelta(minutes=10)
STALL_LIMIT = timedelta(minutes=15)
BENCHMARK_LIMIT = timedelta(minutes=60)
JOIN_LIMIT = timedelta(minutes=30)
BOOT_LIMIT = timedelta(hours=3)
RESUME_LIMIT = timedelta(minutes=45)
# A download goes on until finishing it would cost this many times a fresh boot elsewhere.
SLOW_DOWNLOAD = 1.5
# A crawling download can look nearly done for ever, so it is also given up once it has cost this many fresh boots.
DEAREST_DOWNLOAD = 2.5
LINK_LIMIT = OFFLINE_LIMIT = timedelta(minutes=10)
# This is longer than a heartbeat takes to go stale, so a whole outage is visible before any worker is restarted.
SILENCE_LIMIT = timedelta(minutes=5)
CONTRACT_MARGIN = timedelta(minutes=30)
RECENT = timedelta(minutes=30)
FAILING_TASKS = 4
COLLAPSED_SHARE, LEAST_DUE = 0.15, 4
HALTED = ("exited", "stopped", "frozen")
# No list of a host's errors is complete, and some clear up. So an error is fatal once it stays unchanged this long.
MESSAGE_LIMIT, PASSING_MESSAGE_LIMIT = timedelta(minutes=20), timedelta(minutes=60)
ERROR = re.compile(
    r"(?<![\w./-])(err(or)?|fail(ed|ure)|fatal|unable|cannot|can't|could not|denied|invalid|unknown|unauthorized"
    r"|no space|no such|not (found|available|supported)|supported only|timeout|timed out|too ?many ?requests)\b"
)
PASSING_ERROR = re.compile(r"retrying in|could not resolve host|temporary failure|failed to resolve reference")
# This matches whole phrases, since any pull error may quote the image's URL, which holds the word "manifests".
REGISTRY_REFUSED = re.compile(
    r"manifest (for )?(\S+ )?(unknown|not found)|no matching manifest|access denied|denied: |unauthorized"
    r"|incorrect username or password"
)
HOSTS_OWN = re.compile(r"too ?many ?requests|rate limit|permission denied|secrets fetch")


@dataclass(frozen=True, slots=True)
class Fault:
    code: str
    text: str  # completes a sentence that begins with "It" or the instance's name
    blame: bool = True  # whether the machine caused it, judging by this one instance
    curable: bool = False  # a restart may mend it
    shared: bool = True  # the tunnel, the database or the image could be the cause
    sure: bool = True  # it has lasted long enough to act on

    @property
    def fails_launch(self) -> bool:
        """Whether this fault, on a rental that never proved, counts as a failed launch towards a launch loop."""
        return self.code not in ("contract", "taken", "stopped")

    def is_crash(self, live_at: datetime | None) -> bool:
        """Whether the machine's record counts this fault as a crash, rather than as a failed boot."""
        return live_at is not None and self.code != "benchmark"


def fault_of(instance: InstanceState, state: FleetState) -> Fault | None:
    if instance.phase == Phase.UNCONFIRMED:
        return None
    if fault := _contract_fault(instance, state.now) or _reported_fault(instance, state):
        return fault
    # If Curio hears the worker, a bad status at Vast.ai is merely out of date.
    if not instance.is_live(state.now) and (fault := _host_fault(instance, state)):
        return fault
    if state.blind or not instance.mapped or hindrance(instance, state):
        return None
    if fault := _link_fault(instance, state):
        return fault
    return _boot_fault(instance, state) if instance.phase == Phase.BOOTING else _work_fault(instance, state)


def download_left(instance: InstanceState) -> timedelta | None:
    """How long the rest of the download will take at its pace so far, or None if that is not known."""
    if instance.life.stage != Stage.REGISTERED or not (
        instance.progress and instance.progress_at and instance.stage_since
    ):
        return None
    return (instance.progress_at - instance.stage_since) * min(1000, (1 - instance.progress) / instance.progress)


def _contract_fault(instance: InstanceState, now: datetime) -> Fault | None:
    if instance.mismatch:
        return Fault("mismatch", f"is not what was offered: {instance.mismatch}", shared=False)
    if instance.ends_at and instance.ends_at - now <= CONTRACT_MARGIN:
        return Fault("contract", "is at the end of its contract", blame=False, shared=False)
    return None


def _reported_fault(instance: InstanceState, state: FleetState) -> Fault | None:
    policy, rate = state.policy, instance.bench_rate or 0
    if instance.bench_passed is False:
        text = f"benchmarked at {rate:.0f} proofs/h, under the pass mark of {instance.min_rate:.0f}"
        # A machine is not blamed for being too dear for its speed. A rate of zero may be the image's fault.
        return Fault("benchmark", text, blame=rate < policy.min_rate, shared=not rate)
    if instance.lacks:
        return Fault("lacks", f"has an image that lacks {' and '.join(instance.lacks)}", blame=False)
    if instance.refusal and not policy.allow_newer_curio:
        return Fault("version", instance.refusal, blame=False)
    if policy.max_latency_ms and (instance.latency_ms or 0) > policy.max_latency_ms:
        text = f"is {instance.latency_ms:.0f} ms from the cluster, over max_latency_ms ({policy.max_latency_ms:g})"
        return Fault("latency", text)
    return None


def _host_fault(instance: InstanceState, state: FleetState) -> Fault | None:
    """The fault that Vast.ai's listing of the instance shows, if any."""
    now, life = state.now, instance.life
    lasted = now - max(instance.status_since or now, life.since, life.remedied_at or life.since)
    status = instance.status
    sure = lasted >= STATUS_GRACE
    halted = status in HALTED and (sure or instance.phase == Phase.WORKING)
    if life.gpu_taken:
        return Fault("taken", "cannot start, since another renter has its GPU", blame=False, shared=False)
    if halted and life.resumed and not state.broke:
        # Wait before giving up a proven worker: Vast.ai may only be slow, or refusing our calls for a while.
        text = f"has not started in {span(lasted)}, so another renter may have its GPU"
        return Fault("taken", text, blame=False, shared=False, sure=lasted >= SECOND_THOUGHTS)
    if halted and instance.intended != "running" and not life.live_at and not state.broke:
        return Fault("never_ran", "was stopped by Vast.ai before it ever worked")
    if halted and instance.intended != "running":
        return Fault("stopped", "was stopped by Vast.ai", blame=False, shared=False, sure=sure)
    if halted:
        return Fault("exited", "has a container that is no longer running", curable=True, sure=sure)
    if status in ("offline", "unknown"):
        text = f"is on a host that has been offline for {span(lasted)}"
        return Fault("offline", text, sure=lasted >= OFFLINE_LIMIT and not state.blind)
    return _start_fault(instance, now, lasted) if status in ("", "loading", "created") else None


def _start_fault(instance: InstanceState, now: datetime, lasted: timedelta) -> Fault | None:
    """The fault, if any, of a container that has not started. `lasted` is how long it has had its present status."""
    message, created = instance.message.lower(), instance.status == "created"
    # A report from the worker counts as news, since it shows that Vast.ai's listing is merely out of date.
    news = max(filter(None, (instance.message_since or now, instance.report_at, instance.stage_since)))
    limit = PASSING_MESSAGE_LIMIT if PASSING_ERROR.search(message) else MESSAGE_LIMIT
    # An image pull can be silent for hours, so it is stuck only if it shows an error. A created container should start
    # at once, so its silence is enough.
    stuck = min(lasted, now - news) >= limit and (created or ERROR.search(message))
    if created and (stuck or ("oci runtime create failed" in message and lasted >= STATUS_GRACE)):
        return Fault("container", "could not start its container", shared=False)
    if not stuck and instance.intended != "stopped":
        return None
    if REGISTRY_REFUSED.search(message) and not HOSTS_OWN.search(message):
        text = "could not pull the image: the registry does not serve it, or wants another PROOFHERD_IMAGE_LOGIN"
        return Fault("image", text, blame=False)
    return Fault("image", "could not pull the image: the host failed to fetch or load it")


def _link_fault(instance: InstanceState, state: FleetState) -> Fault | None:
    """A fault in this rental's SSH link. If all of the host's links were down, that would be a hindrance instead."""
    node, life = instance.node, instance.life
    if not node or node.link == Link.UP or instance.status != "running":
        return None
    marks = (node.linked_at, instance.status_since, instance.freed_at, life.since, life.remedied_at)
    lasted = state.now - max(filter(None, marks))
    if node.link == Link.IMPOSTOR:
        text = "shows another SSH host key than the one that we pinned"
        return Fault("host_key", text, blame=False, sure=lasted >= SECOND_THOUGHTS)
    text = f"has not been reached over SSH for {span(lasted)}, while other rentals are"
    return Fault("link", text, curable=True, sure=lasted >= LINK_LIMIT) if lasted >= STATUS_GRACE else None


def _boot_fault(instance: InstanceState, state: FleetState) -> Fault | None:
    began = max(instance.life.since, instance.freed_at or instance.life.since)
    waited = state.now - began

    def since(moment: datetime | None) -> timedelta:
        """The time since `moment`, leaving out any in which we could not have heard from the instance."""
        start = max(moment or state.now, state.watching_since or state.now, began)
        return state.now - start

    if instance.life.resumed:
        late = waited >= RESUME_LIMIT
    elif instance.life.stage == Stage.REGISTERED and instance.report_at:
        return _download_fault(instance, began, since(instance.progress_at or instance.stage_since))
    elif instance.life.stage == Stage.PARAMS_DONE:
        text = f"has not finished its benchmark after {span(BENCHMARK_LIMIT)}"
        return Fault("boot", text) if since(instance.stage_since) >= BENCHMARK_LIMIT else None
    elif instance.life.stage in (Stage.BENCH_DONE, Stage.RUNNING) and instance.stage_since:
        late = state.now - max(instance.stage_since, began) >= JOIN_LIMIT
    else:
        mute = instance.reports and instance.life.stage == Stage.LOADING and not instance.report_at
        if mute and instance.status == "running" and since(instance.status_since) >= REPORT_LIMIT:
            return Fault("mute", f"never started: no word from it {span(REPORT_LIMIT)} after its container came up")
        late = waited >= BOOT_LIMIT
    return Fault("boot", f"has not joined the cluster after {span(waited)}") if late else None


def _download_fault(instance: InstanceState, began: datetime, still_for: timedelta) -> Fault | None:
    done = f"{instance.progress or 0:.0%}"
    if still_for >= STALL_LIMIT:
        return Fault("stalled", f"has been stuck at {done} of its download for {span(still_for)}")
    left, took = download_left(instance), (instance.progress_at or began) - began
    if left is None or took < 2 * STALL_LIMIT:
        return None
    to_finish = instance.dph * (left / HOUR)
    afresh = (instance.download + instance.dph * PRIOR_BOOT_HOURS) / PRIOR_BOOT_CHANCE
    if (spent := instance.dph * (took / HOUR)) > DEAREST_DOWNLOAD * afresh:
        return Fault("slow", f"is still downloading after {span(took)} and ${spent:.2f}; a fresh boot is ${afresh:.2f}")
    if to_finish > SLOW_DOWNLOAD * afresh:
        text = (
            f"downloads too slowly: the rest after {done} would cost ${to_finish:.2f}, and a fresh boot ${afresh:.2f}"
        )
        return Fault("slow", text)
    return None


def _work_fault(instance: InstanceState, state: FleetState) -> Fault | None:
    now = state.now
    if instance.recent_errors >= FAILING_TASKS and instance.recent_errors > instance.recent_proofs:
        text = f"failed {instance.recent_errors} tasks and finished {instance.recent_proofs} ({instance.last_error})"
        return Fault("failing", text, blame=instance.recent_faults >= FAILING_TASKS, curable=True)
    if not instance.is_live(now):
        heard = instance.heartbeat_at or instance.life.since
        if instance.freed_at and instance.freed_at > heard and now - instance.freed_at < 2 * SILENCE_LIMIT:
            return None  # A hindrance has only just ended, and the node needs time to come back.
        silence = now - heard
        text = f"has sent Curio no heartbeat for {span(silence)}"
        return Fault("silent", text, curable=True, sure=silence >= SILENCE_LIMIT)
    if instance.life.fed_since and now - instance.life.fed_since >= RECENT:
        # The believed rate drops when the output drops, so the benchmark is used as a floor.
        expected = max(state.rate(instance.config), state.record(instance.config).bench_rate or 0) * (RECENT / HOUR)
        demand, workers = state.demand, sum(other.phase == Phase.WORKING for other in state.instances)
        expected = min(expected, (demand.rate_1h * (RECENT / HOUR) + demand.waiting + demand.running) / workers)
        if expected >= LEAST_DUE and instance.recent_proofs < COLLAPSED_SHARE * expected:
            text = f"finished {instance.recent_proofs} proofs in {span(RECENT)} of work, where {expected:.0f} were due"
            own = not instance.recent_outside_errors and instance.recent_errors == instance.recent_faults
            return Fault("collapsed", text, blame=own, curable=True)
    return None
