"""The MCP server's start, and 20 clients at once: `python tests/benchmarks/mcp_server.py`.

The peer is a server on the same SDK with one tool that does nothing, so it is the least that any
Python server can take. The judge is the scripted loopback model.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from anyio.from_thread import start_blocking_portal
from mcp import StdioServerParameters
from support.mcp_servers import (
    JUDGE,
    Agent,
    draft,
    environment,
    http_agent,
    http_server,
    jsonl,
    rag_rows,
    stdio_agent,
)
from support.wire import faithful_unless, serve

PEER = """
from mcp.server.mcpserver import MCPServer
server = MCPServer("peer", log_level="ERROR")
@server.tool()
def list_metrics() -> dict[str, int]: return {}
server.run()
"""


def first_answers(portal, folder, repeats):
    def peer():
        start = StdioServerParameters(
            command=sys.executable, args=["-c", PEER], env=environment({})
        )
        with Agent(portal).connected(start) as agent:
            return answered(agent)

    def stdio():
        with stdio_agent(portal, folder) as agent:
            return answered(agent)

    def http():
        with http_server(folder) as server, http_agent(portal, server) as agent:
            return answered(agent)

    def answered(agent):
        agent.call("list_metrics")
        return time.perf_counter()

    times = {start: [] for start in (peer, stdio, http)}
    for _ in range(repeats):
        for start, taken in times.items():
            cpu, began = children_cpu(), time.perf_counter()
            taken.append((start() - began, children_cpu() - cpu))
    least = statistics.median(wall for wall, _ in times[peer])
    print(f"From the start of the process to the first tool's answer, median of {repeats}:")
    for start, taken in times.items():
        wall, cpu = map(statistics.median, zip(*taken, strict=True))
        print(
            f"  {start.__name__:<6}{wall:5.2f} s, {wall / least:.2f}x; {cpu:.2f} s of CPU to exit"
        )


def children_cpu():
    return os.times().children_user + os.times().children_system


def many_clients(portal, server, wire, clients, cap):
    def work(number):
        with http_agent(portal, server, mode="legacy" if number % 2 else "auto") as agent:
            for record in range(5):
                created = agent.call("evals_create_draft", **draft(f"c{number}-{record}"))
                agent.call("evals_submit_draft", draft_id=created["draft_id"])
            agent.call("load_golden_set", name=f"s{number}", source=jsonl(rag_rows(number, 20)))
            return agent.call("run_eval", golden_set=f"s{number}", metrics="faithfulness")

    began = time.perf_counter()
    with ThreadPoolExecutor(clients) as threads:
        runs = list(threads.map(work, range(clients)))
    seconds = time.perf_counter() - began
    billed = (wire.stats.input_tokens + wire.stats.output_tokens) / 1e6
    with http_agent(portal, server) as agent:
        kept = agent.call("evals_list_records", status="submitted")["totalCount"]
        entered = agent.call("reset_budget")["cleared_usd"]
    scored = sum(run["aggregate"]["faithfulness"]["scored"] for run in runs)
    print(f"{clients} clients, each with 5 records and 20 cases, took {seconds:.1f} s:")
    print(f"  {kept} of {5 * clients} records kept; {scored} of {20 * clients} cases scored")
    print(f"  billed ${billed:.4f}, in the ledger ${entered:.4f}, under a cap of ${cap}")


def beside_long_runs(portal, server, wire):
    def waits(goes_on):
        taken = []
        while goes_on(taken):
            began = time.perf_counter()
            other.call("evals_describe_schema", task_type="numeric")
            taken.append(1000 * (time.perf_counter() - began))
            time.sleep(0.02)
        return f"median {statistics.median(taken):.0f} ms, longest {max(taken):.0f} ms"

    with http_agent(portal, server) as busy, http_agent(portal, server) as other:
        other.call("evals_describe_schema", task_type="numeric")
        print(f"Another client's call:\n  idle: {waits(lambda taken: len(taken) < 30)}")
        wire.latency = 2
        for title, metrics, size in (
            ("a slow judge", "faithfulness", 32),
            ("20,000 plain checks", {"contains": "nine"}, 20_000),
        ):
            (server.folder / "long.jsonl").write_text(jsonl(rag_rows("Long", size)), "utf-8")
            busy.call("load_golden_set", name="long", source="long.jsonl")
            running = busy.start("run_eval", {"golden_set": "long", "metrics": metrics})
            print(f"  beside {title}: {waits(lambda _, running=running: not running.done())}")
            assert running.result().structured_content["total_cases"] == size


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--clients", type=int, default=20)
    parser.add_argument("--cap", type=float, default=0.1, help="dollars; less than the work costs")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as scratch,
        start_blocking_portal() as portal,
        serve(faithful_unless("unicorn"), latency=0.2) as wire,
    ):
        first_answers(portal, Path(scratch, "empty"), options.repeats)
        flags = [*JUDGE, "--total-budget", str(options.cap), "--allow-budget-reset"]
        with http_server(Path(scratch, "busy"), *flags, **wire.environment) as server:
            many_clients(portal, server, wire, options.clients, options.cap)
            beside_long_runs(portal, server, wire)


if __name__ == "__main__":
    main()
