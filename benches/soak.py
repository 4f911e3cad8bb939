"""Ten minutes of batches over 200 experiments: is memory flat, and is a restart quick?"""

import http.client
import json
import os
import signal
import statistics
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

from measure import Options, show
from servers import call, empty_store, splitmap

EXPERIMENTS = [f"soak-{number}" for number in range(200)]
CONNECTIONS = 4
# Each batch puts one new client in one of these groups of 20 experiments.
GROUPS = [EXPERIMENTS[first::10] for first in range(10)]
# A store that stops flushing takes 500 bytes an event.
MOST_BYTES_AN_EVENT = 25
MOST_RESTART_SECONDS = 5


class Connection:
    def __init__(self, url: str) -> None:
        self.connection = http.client.HTTPConnection(urlsplit(url).netloc)
        self.events = 0

    def post_until(self, end: float) -> None:
        batch = 0
        while time.monotonic() < end:
            client = str(uuid.uuid4())
            group = GROUPS[batch % len(GROUPS)]
            events = [{"type": "participate", "experiment": name, "client_id": client} for name in group]
            self.connection.request("POST", "/events", json.dumps(events))
            results = json.load(self.connection.getresponse())["results"]
            if any(result["code"] != 200 for result in results):
                raise RuntimeError(f"an event was refused: {results}")
            self.events += len(results)
            batch += 1


def soak(options: Options) -> None:
    """The first half is the warm-up. Memory is then compared between the third quarter and the fourth."""
    seconds = 10 * options.seconds
    samples = []
    with empty_store("embedded") as store:
        with splitmap(store) as server, ThreadPoolExecutor(CONNECTIONS) as pool:
            for name in EXPERIMENTS:
                call(
                    f"{server.tracking}/participate?experiment={name}&alternatives=a&alternatives=b&client_id=0"
                )
            connections = [Connection(server.tracking) for _ in range(CONNECTIONS)]
            end = time.monotonic() + seconds
            loads = [pool.submit(connection.post_until, end) for connection in connections]
            while time.monotonic() < end:
                time.sleep(seconds / 600)
                samples.append(
                    (sum(connection.events for connection in connections), server.memory_mb("RssAnon"))
                )
            for load in loads:
                load.result()
            events = sum(connection.events for connection in connections)
            peak = server.memory_mb("VmHWM")
            os.kill(server.pid, signal.SIGKILL)

        started = time.monotonic()
        with splitmap(store) as server:
            call(f"{server.tracking}/_status")
            restart = time.monotonic() - started
            counted = sum(
                server.api(f"/experiments/{name}/report")["participants"] - 1 for name in EXPERIMENTS
            )

    length = len(samples) // 4
    quarters = [samples[number * length : (number + 1) * length] for number in range(4)]
    sent = [statistics.mean(events for events, _ in quarter) for quarter in quarters]
    memory = [statistics.mean(memory for _, memory in quarter) for quarter in quarters]
    growth = (memory[3] - memory[2]) * 1e6 / (sent[3] - sent[2])
    show("Soak: events", events / seconds, "a second")
    for number, mean in enumerate(memory, 1):
        show(f"Soak: mean memory in quarter {number}", mean, "MB")
    show("Soak: peak memory", peak, "MB")
    show("Soak: growth after the warm-up", growth, "bytes an event")
    show("Soak: restart after kill -9", restart, "s")
    if counted != events:
        raise RuntimeError(f"{events} events were acknowledged, and {counted} counted")
    if growth > MOST_BYTES_AN_EVENT:
        raise RuntimeError("memory is not flat")
    if restart > MOST_RESTART_SECONDS:
        raise RuntimeError("the restart is too slow")
