"""`stepgrade serve` under load on loopback, in a process of its own.

    python benchmarks/serving.py load        # 64 clients for a minute, with `exact`
    python benchmarks/serving.py neural      # against offline scoring, with SmolLM2-135M

Each client sends one real solution a request, and the next as soon as it has the reply. Every
reply is compared with what offline scoring gives that solution.
"""

import argparse
import http.client
import itertools
import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

import stepgrade
from stepgrade.files import read_traces
from stepgrade.trace import Trace, group_pools

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
POOLS = "pools/gsm8k-100x32.jsonl.gz"


@dataclass(frozen=True)
class Reply:
    seconds: float
    status: int
    is_right: bool


@dataclass(frozen=True)
class Served:
    port: int
    process: psutil.Process

    def drive(self, scored: Iterator[tuple[int, Trace]], clients: int) -> list[Reply]:
        """The clients share `scored`, which must be an iterator that threads can share."""
        with ThreadPoolExecutor(clients) as threads:
            return [
                reply for some in threads.map(self._client, [scored] * clients) for reply in some
            ]

    def _client(self, scored: Iterator[tuple[int, Trace]]) -> list[Reply]:
        replies = []
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=300)) as link:
            for number, wanted in scored:
                row = {"id": number, "problem": wanted.problem, "steps": wanted.steps}
                body = json.dumps({"traces": [row | {"answer": wanted.answer}]}).encode()
                start = time.perf_counter()
                link.request("POST", "/v1/score", body, {"Content-Type": "application/json"})
                response = link.getresponse()
                content = json.load(response)
                seconds = time.perf_counter() - start
                is_right = response.status == 200 and matches(content["traces"], row, wanted)
                replies.append(Reply(seconds, response.status, is_right))
        return replies

    def megabytes(self) -> float:
        return self.process.memory_info().rss / 2**20

    def cpu_seconds(self) -> float:
        return sum(self.process.cpu_times()[:2])


def matches(rows: list[dict], sent: dict, wanted: Trace) -> bool:
    [row] = rows
    return (
        sent.items() <= row.items()
        and (row["notes"], row["error"]) == (wanted.notes, wanted.error)
        and np.allclose(row["scores"] or [], wanted.scores or [], rtol=0, atol=1e-4)
    )


@contextmanager
def serving(verifier: str) -> Iterator[Served]:
    command = [sys.executable, "-m", "stepgrade", "serve", "--port", "0", "-v", verifier]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            found = (re.search(r"http://127\.0\.0\.1:(\d+)", line) for line in process.stderr)
            yield Served(int(next(filter(None, found))[1]), psutil.Process(process.pid))
        finally:
            process.terminate()
            print(process.communicate()[1], end="", file=sys.stderr)


def report(replies: list[Reply], seconds: float) -> None:
    failed = sum(reply.status != 200 for reply in replies)
    mixed_up = sum(not reply.is_right for reply in replies) - failed
    print(
        f"{len(replies):,} requests in {seconds:.1f} s ({len(replies) / seconds:.1f} a second): "
        f"{failed} failed, {mixed_up} mixed up"
    )
    quantiles = np.percentile([1000 * reply.seconds for reply in replies], [50, 90, 99, 100])
    print("latency, ms: median {:.1f}, p90 {:.1f}, p99 {:.1f}, longest {:.1f}".format(*quantiles))
    if failed or mixed_up:
        raise SystemExit(1)


def load(pools: list[list[Trace]], clients: int, seconds: float) -> None:
    scored = stepgrade.load_verifier().score(row for pool in pools for row in pool)
    endless = enumerate(itertools.cycle(scored))
    with serving("exact") as served, ThreadPoolExecutor(1) as background:
        served.drive(enumerate(scored), clients)  # fills the verifier's caches, which are bounded
        start, cpu = time.perf_counter(), served.cpu_seconds()
        timely = itertools.takewhile(lambda _: time.perf_counter() < start + seconds, endless)
        driving = background.submit(served.drive, timely, clients)
        memory = [served.megabytes()]
        for _ in range(6):
            time.sleep(seconds / 6)
            memory.append(served.megabytes())
        replies = driving.result()
        print(f"{clients} clients")
        report(replies, time.perf_counter() - start)
        print(f"server CPU: {1000 * (served.cpu_seconds() - cpu) / len(replies):.2f} ms a request")
        print("server memory, MB, at even intervals:", *(f"{size:.1f}" for size in memory))
        print("1 client")
        start = time.perf_counter()
        report(served.drive(enumerate(scored[:200]), 1), time.perf_counter() - start)


def neural(pools: list[list[Trace]], clients: int, model: str | None) -> None:
    """The two sides take turns, two pools at a time, so that a busy moment hits both."""
    from shapes import SMALL_MODEL, save_prm

    from stepgrade.engine.quiet import quiet_transformers

    with tempfile.TemporaryDirectory() as folder:
        with quiet_transformers():
            save_prm(model or SMALL_MODEL, Path(folder), "cpu")
        verifier = stepgrade.load_verifier(folder)
        with serving(folder) as served:
            warm_up = verifier.score([Trace(problem="Warm up.", steps=["1 + 1 = 2"], answer="2")])
            served.drive(enumerate(warm_up), 1)
            replies, offline, online = [], 0.0, 0.0
            cpu_offline, cpu_before = 0.0, served.cpu_seconds()
            for at in range(0, len(pools), 2):
                start, cpu = time.perf_counter(), time.process_time()
                scored = verifier.score(row for pool in pools[at : at + 2] for row in pool)
                middle = time.perf_counter()
                cpu_offline += time.process_time() - cpu
                replies += served.drive(enumerate(scored), clients)
                offline += middle - start
                online += time.perf_counter() - middle
            cpu_online = served.cpu_seconds() - cpu_before
    print(f"offline: {verifier.tokens_spent:,} tokens in {offline:.1f} s")
    report(replies, online)
    print(
        f"served: {offline / online:.0%} of the offline throughput "
        f"({cpu_offline / cpu_online:.0%} by CPU time; the target is 85%)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=["load", "neural"])
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=60, help="for load")
    parser.add_argument("--pools", type=int, help="of 32 solutions: 20 for load, 4 for neural")
    parser.add_argument("--model", help="for neural: a language model, to be given a random head")
    arguments = parser.parse_args()
    count = arguments.pools or {"load": 20, "neural": 4}[arguments.part]
    pools = group_pools(read_traces([str(arguments.data / POOLS)]))[:count]
    if arguments.part == "load":
        load(pools, arguments.clients, arguments.seconds)
    else:
        neural(pools, arguments.clients, arguments.model)


if __name__ == "__main__":
    main()
