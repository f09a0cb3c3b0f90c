from fleet.models.access import Role, Token
from fleet.models.actions import Action, Outcome, Summary
from fleet.models.alerts import Alert
from fleet.models.control import (
    Lease,
    PolicyVersion,
    Status,
    change_policy,
    current_policy,
    locked,
    policy_to_show,
)
from fleet.models.diagnoses import Diagnosis
from fleet.models.earnings import MarketWork, NonceGap, Payment, Takings, Wallet
from fleet.models.halts import Halt
from fleet.models.instances import Instance
from fleet.models.legacy import ImportedRow
from fleet.models.logins import FailedLogin
from fleet.models.machines import Machine, Offer, Record, Search
from fleet.models.money import Balance, Bill, Spend, TopUp
from fleet.models.nodes import Node, NodeHost
from fleet.models.notes import Note
from fleet.models.notices import Notice
from fleet.models.reports import LogLine, Sample
from fleet.models.schedule import Override, ScheduledChange
from fleet.models.trends import Trend
from fleet.models.untried import UntriedTask
from fleet.models.work import Attempt, Worker

__all__ = [
    "Action",
    "Alert",
    "Attempt",
    "Balance",
    "Bill",
    "Diagnosis",
    "FailedLogin",
    "Halt",
    "ImportedRow",
    "Instance",
    "Lease",
    "LogLine",
    "Machine",
    "MarketWork",
    "Node",
    "NodeHost",
    "NonceGap",
    "Note",
    "Notice",
    "Offer",
    "Outcome",
    "Override",
    "Payment",
    "PolicyVersion",
    "Record",
    "Role",
    "Sample",
    "ScheduledChange",
    "Search",
    "Spend",
    "Status",
    "Summary",
    "Takings",
    "Token",
    "TopUp",
    "Trend",
    "UntriedTask",
    "Wallet",
    "Worker",
    "change_policy",
    "current_policy",
    "locked",
    "policy_to_show",
]
