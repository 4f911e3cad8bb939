"""Benchmarks Splitmap beside its peers, and prints a Markdown table. benches/run sets it up."""

import argparse

import analyze
import changes
import huge
import joined
import large
import log
import many
import sizes
import soak
import tracking
import trickle
from measure import Options

PARTS = {
    "new": tracking.new_clients,
    "mix": tracking.mix,
    "events": tracking.events,
    "spread": many.spread,
    "flags": many.flags,
    "track": log.track,
    "log": log.log,
    "large": large.large,
    "imported": large.imported,
    "huge": huge.huge,
    "joined": joined.joined,
    "changes": changes.changes,
    "trickle": trickle.trickle,
    "analyze": analyze.analyze,
    "scale": analyze.scale,
    "bitmaps": sizes.bitmaps,
    "selections": sizes.selections,
    "lookup": sizes.lookup,
    "soak": soak.soak,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/run", description=__doc__)
    parser.add_argument("--only", action="append", choices=PARTS, help="a part to run; may be repeated")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=60, help="of the longest loads; others take a sixth")
    parser.add_argument("--participants", type=int, default=10_000_000, help="in the large experiment")
    arguments = parser.parse_args()
    print("| Work | Splitmap | Beside | Ratio |\n|---|---|---|---|")
    for part in arguments.only or PARTS:
        PARTS[part](Options(arguments.rounds, arguments.seconds, arguments.participants))


if __name__ == "__main__":
    main()
