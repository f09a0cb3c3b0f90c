import json
import sys
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from sim.bench import report, suite, trial, tuning

MOST_SEEDS, MOST_DAYS = 1000, 365
BAR = 40


class Command(BaseCommand):
    help = "Measure the cost per proof, or profit, of our rules and other autoscalers' rules, in a simulated market."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        many = "; repeat it, or list several with commas"
        parser.add_argument("--seed", type=int, default=1000, help="the first seed (default 1000; 0 to 19 tuned it)")
        parser.add_argument("--seeds", type=int, default=20, help="how many (default 20)")
        parser.add_argument("--days", type=float, default=trial.DAYS, help="of each run (default 14)")
        parser.add_argument("--demand", action="append", help=", ".join(suite.SHAPES) + " (selling: market)" + many)
        parser.add_argument("--policy", action="append", help="a name, or: ours, levers, tuned, default, fixed" + many)
        parser.add_argument("--world", choices=list(suite.WORLDS), default="standard")
        parser.add_argument("--json", action="store_true", dest="as_json", help="print one JSON object")
        parser.add_argument("--chart", type=Path, metavar="FILE", help="also write a chart, as SVG")
        parser.add_argument("--tune", action="store_true", help="search the baselines' settings, and print the winners")

    def handle(self, *args: Any, seed: int, seeds: int, days: float, world: str, **options: Any) -> None:
        if options["tune"]:
            self.stdout.write(json.dumps(tuning.tune(world, _progress), indent=1))
            return
        if not (1 <= seeds <= MOST_SEEDS and 1 <= days <= MOST_DAYS and seed >= 0):
            raise CommandError(f"Give 1 to {MOST_SEEDS} seeds, from 0 up, of 1 to {MOST_DAYS} days.", returncode=2)
        if (chart := options["chart"]) and (chart.is_dir() or not chart.parent.is_dir()):
            raise CommandError(f"Cannot write the chart to {chart}: give a file in a folder that exists.", returncode=2)
        groups, every = suite.groups(world), suite.shapes(world)
        names = {name: [name] for group in groups.values() for name in group}
        usual = [*suite.OURS, *suite.RIVALS, *groups.get("fixed", ())]
        policies = _chosen("policy", options["policy"], names | groups) or usual
        shapes = _chosen("demand", options["demand"], {shape: [shape] for shape in every}) or every

        jobs = [suite.Job(p, s, n, world, days) for s in shapes for n in range(seed, seed + seeds) for p in policies]
        trials = defaultdict(list)
        for job, found in suite.measure(jobs, _progress):
            trials[job.shape, job.policy].append(found)
        results = [suite.summarise(*key, found) for key, found in trials.items()]
        run = {"world": world, "seed": seed, "seeds": seeds, "days": days, "results": [asdict(r) for r in results]}
        self.stdout.write(json.dumps(run) if options["as_json"] else "\n".join(report.table(results)))
        if chart:
            chart.write_text(report.chart(results), encoding="utf-8")


def _chosen(flag: str, given: list[str] | None, known: dict[str, list[str]]) -> list[str]:
    words = [word for text in given or () for word in text.lower().replace(",", " ").split()]
    if unknown := [word for word in words if word not in known]:
        raise CommandError(f"--{flag} {unknown[0][:40]} is not known. Choose from {', '.join(known)}.", returncode=2)
    return list(dict.fromkeys(name for word in words for name in known[word]))


def _progress(done: int, total: int) -> None:
    """In a log, ten lines; on a terminal, one that is redrawn."""
    live = sys.stderr.isatty()
    if live or 10 * done // total > 10 * (done - 1) // total:
        end = "\r" if live and done < total else "\n"
        print(f"[{'#' * (BAR * done // total):<{BAR}}] {done} of {total} runs", end=end, file=sys.stderr)
