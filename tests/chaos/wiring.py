"""What the manager gets for clients in a trial: the real ones, pointed at the trial."""

import curio
import vast
from curio.web import Web
from fleet.clients import Outside, StoredUsage
from sim.simulator import Simulator


class WatchedDatabase:
    """Curio's database. It tells the trial of each read of the history, and its clock is the true one."""

    def __init__(self, database, clock, tell):
        self.database, self.clock, self.tell = database, clock, tell
        self.columns, self.close = database.columns, database.close

    def query(self, sql, params=()):
        watched = "completed_by_host_and_port" in sql
        if watched:
            self.tell("history", "before")
        rows = self.database.query(sql, params)
        if watched:
            self.tell("history", "after")
        return rows

    def skew(self):
        return -self.clock.ahead


def outside(url, database, clock, tell, transport=None):
    client = vast.Client(Simulator.api_key, url, clock=clock, budget=vast.Budget(StoredUsage()), transport=transport)
    return Outside(client, curio.Reader(WatchedDatabase(database, clock, tell)), clock, Web(url, transport))
