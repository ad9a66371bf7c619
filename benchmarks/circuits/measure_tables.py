"""The goals of `qdp.measure`, and the tables that hold the times against them."""

import sys
from functools import partial

from benchmarks import report
from benchmarks.circuits import expectations, race, wide, wide_job, wide_race
from benchmarks.circuits.chain_peers import CHAIN_PEERS

#: The most that measuring may cost, as a multiple of making the states.
COST_GOAL = 1.5
#: How many times as fast as the best peer we aim to be.
NARROW_GOALS, WIDE_GOAL, HARD_GOAL = dict(zip(expectations.QUBITS, (10, 10, 4), strict=True)), 100, 1
JOB_GOAL_MIB = 1024


def narrow(names, sizes, peers, rounds):
    rows = []
    for name in names:
        for qubits, result in race.race(partial(expectations.measure, name, rounds=rounds), sizes, peers):
            cost = report.at_most(result.ours / result.states, COST_GOAL)
            theirs = result.peers
            times = [report.figure(theirs[peer]) if peer in theirs else "left out" for peer in peers]
            ratios = [cost, result.speed(NARROW_GOALS.get(qubits))]
            ours = map(report.figure, (result.ours, result.states))
            rows.append([f"`{name}`", qubits, result.way, *ratios, *ours, *times])
            print(*rows[-1], sep=", ", file=sys.stderr)
    header = ["Circuit", "Qubits", "Way", "Cost", "Speed", "Ours", "Our states", *peers]
    report.publish_table("measure-narrow", header, rows)


def shallow(rounds):
    rows = []
    for name in wide.SHALLOW:
        result = wide_race.shallow(name, rounds)
        times = map(report.figure, (result.ours, result.as_chain, *result.peers.values()))
        rows.append([f"`{name}`", result.way, result.speed(WIDE_GOAL), *times])
    header = ["Circuit", "Way", "Speed", "Ours", "Ours as `mps`", *CHAIN_PEERS]
    report.publish_table("measure-wide", header, rows)


def hard(rounds):
    ours, full_range, peers = wide_race.hard(rounds)
    rows = [["Ours", "the defaults", "", report.figure(ours), ""]]
    for kind in (0, 1):
        for peer, found in ((peer, both[kind]) for peer, both in peers.items()):
            speed = report.at_least(found.seconds / ours, HARD_GOAL)
            how = f"{found.label}, cutoff {found.cutoff:.1g}"
            rows.append([peer, how, f"{found.difference:.1e}", report.figure(found.seconds), speed])
    rows.append(["Ours", "the defaults, on a row in [0, 2]", "", report.figure(full_range), ""])
    header = ["Simulator", "How", "Largest difference", "Seconds", "Our speed against it"]
    report.publish_table("measure-hard", header, rows)


def job(cores):
    peak, seconds = wide_job.measure(cores)
    memory = report.under(peak / 2**20, JOB_GOAL_MIB)
    row = [f"{wide_job.ROWS:,}", len(cores), report.figure(seconds), memory]
    report.publish_table("measure-job", ["Rows", "Cores", "Seconds", "Peak MiB"], [row])
