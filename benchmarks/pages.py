"""How fast the console's inbox, batch and case pages answer, for one large run. See docs/performance.md.

`casework run` makes the run: the usual work of `make bench`, with a fifth of the cases left waiting for an approval.
`casework serve` then serves it to a signed-in reviewer, who asks for one page at a time.
"""

import argparse
import html
import itertools
import json
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

import httpx2
import yaml

sys.path.append(str(Path(__file__).with_name("speed")))

import on_casework
from running import CASEWORK, Site
from work import Work

CASES = 20_000
REQUESTS = 100
APPROVAL = {
    "subject": "agent:agent-2",
    "target": "tool:records.*",
    "effect": "approval",
    "group": "leads",
    "when": "int(case.id) % 5 == 0",
}


def build(site, cases):
    """Gives the run's size and peak memory, and the reviewer's key. A site that was kept has its run already."""
    kept = site.folder / f".state/pages-{'postgres' if site.postgres else 'sqlite'}.json"
    if not kept.exists():
        on_casework.write_project(site.folder, Work(cases=cases, rule=APPROVAL))
        workflow = yaml.safe_load((file := site.folder / "workflows/review.yaml").read_text())
        workflow["steps"][0]["outcome"] = "int(case.id) % 3 == 0 ? 'incomplete' : 'complete'"
        file.write_text(yaml.safe_dump(workflow))
        print(f"Running {cases:,} cases...", file=sys.stderr)
        peak = site.run(*CASEWORK, *on_casework.RUN, code=3).peak_bytes
        site.run(*CASEWORK, "users", "add", "lead", "--role", "reviewer", "--group", "leads")
        made = site.start(*CASEWORK, "--json", "api-keys", "create", "--user", "lead", stdout=subprocess.PIPE)
        kept.write_text(json.dumps({"cases": cases, "peak_bytes": peak, "key": json.load(made.stdout)["key"]}))
    if (found := json.loads(kept.read_text()))["cases"] != cases:
        sys.exit(f"{site.folder} holds a run of {found['cases']} cases. Give that number, or another folder.")
    return found


def _addresses(http, cases):
    """Each page's name, with the addresses that are asked for in turn. They come from the pages' own links."""

    def links(address, pattern):
        text = http.get(address).raise_for_status().text
        found = [html.unescape(link) for link in re.findall(rf'href="(/console/{pattern})["#]', text)]
        return list(dict.fromkeys(found)) or sys.exit(f"{address} has no link like {pattern}.")

    run = links("/console/runs", r"runs/run_\w+")[0]
    last = f"{run}?page={-(-cases // 50)}"
    return {
        "Inbox": ["/console/inbox"],
        "Inbox of the run": links(run, r"inbox\?run=\w+"),
        "Approval": links("/console/inbox", r'inbox/approvals/[^"#]+'),
        "Runs": ["/console/runs"],
        "Batch": [run],
        "Batch, by status": links(run, r"runs/\w+\?status=\w+"),
        "Batch, by outcome": links(run, r"runs/\w+\?outcome=\w+"),
        "Batch, last page": [last],
        "Case": links(last, r"runs/\w+/cases/\w+"),
    }


def timings(site, built, requests=REQUESTS):
    """Each page's name, with the median and the 95th percentile in milliseconds, after one request to warm up."""
    with (site.folder / ".state/log").open("w") as log:
        cookies = {"casework_session": built["key"]}
        server = site.start(*CASEWORK, "serve", "--port", "0", stdout=subprocess.PIPE, stderr=log)
        url = server.stdout.readline().split()[-1]
        with httpx2.Client(base_url=url, cookies=cookies, timeout=120, trust_env=False) as http:
            for name, addresses in _addresses(http, built["cases"]).items():
                taken = []
                for address in itertools.islice(itertools.cycle(addresses), requests + 1):
                    started = time.perf_counter()
                    http.get(address).raise_for_status()
                    taken.append((time.perf_counter() - started) * 1000)
                yield name, statistics.median(taken[1:]), statistics.quantiles(taken[1:], n=20, method="inclusive")[-1]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=CASES)
    parser.add_argument("--requests", type=int, default=REQUESTS, help="for each page")
    parser.add_argument("--postgres", metavar="URL", help="a server to make the database on, in place of SQLite")
    parser.add_argument("--keep", metavar="DIR", type=Path, help="keep the run here, and use it again the next time")
    options = parser.parse_args()
    if options.cases < 10 or options.requests < 2:
        parser.error("it takes at least 10 cases and 2 requests")
    with Site(options.postgres, options.keep) as site:
        built = build(site, options.cases)
        print(f"Peak memory of the run: {built['peak_bytes'] / 1e6:.0f} MB")
        for name, median, most in timings(site, built, options.requests):
            print(f"{name:20} p50 {median:6.1f} ms   p95 {most:6.1f} ms", flush=True)
