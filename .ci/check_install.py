"""Installs Casework with no extras in a new environment, and runs the demo and the server outside the checkout.

    python .ci/check_install.py UV wheel|git [options for the demo]

The Python that runs this is the one that is checked. `git` installs what is committed.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path
from urllib.parse import urljoin

CHECKOUT = Path(__file__).resolve().parent.parent
ENV = {name: value for name, value in os.environ.items() if not name.startswith(("CASEWORK_", "PYTHON"))}


def run(*command: object, cwd: Path = CHECKOUT) -> str:
    return subprocess.run(
        list(map(str, command)), cwd=cwd, env=ENV, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def install(uv: str, kind: str, place: Path) -> Path:
    """Gives the command."""
    source = f"git+{CHECKOUT.as_uri()}@{run('git', 'rev-parse', 'HEAD').strip()}"
    if kind == "wheel":
        run(uv, "build", "--quiet", "--python", sys.executable, "--out-dir", place / "dist")  # by way of the sdist
        [source] = map(str, place.glob("dist/*.whl"))
    run(uv, "venv", "--quiet", "--python", sys.executable, place / "env")
    run(uv, "pip", "install", "--quiet", "--python", place / "env", source, cwd=place)
    [packages] = place.glob("env/lib/*/site-packages")
    tracked = run("git", "ls-files", "casework", cwd=CHECKOUT / "src").splitlines()
    if missing := [path for path in tracked if not (packages / path).exists()]:
        sys.exit(f"These were not installed: {', '.join(missing)}")
    size = sum(path.stat().st_size for path in place.glob("env/**/*") if path.is_file() and not path.is_symlink())
    print(f"installed: {len(list(packages.glob('*.dist-info')))} packages, {size / 1e6:.0f} MB")
    return place / "env/bin/casework"


def fetch(address: str) -> str:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(urllib.request.Request(address, headers={"Accept": "text/html,*/*"}), timeout=300) as response:
        return response.read().decode()


def check_server(casework: Path, project: Path) -> None:
    command = [casework, "serve", "--port", "0", "--json"]
    with subprocess.Popen(command, cwd=project, env=ENV, stdout=subprocess.PIPE, text=True) as server:
        try:
            announced = "".join(iter(lambda: server.stdout.readline().rstrip().removeprefix("}"), ""))
            url = json.loads(announced + "}")["url"]
            static = re.findall(r'(?:href|src)="([^"]*/static/[^"]*\.(?:css|js)[^"]*)"', fetch(url))
            if not static or not all(fetch(urljoin(url, path)) for path in static):
                sys.exit("The console came without its styles or scripts.")
            if not json.loads(fetch(f"{url}/readyz"))["workers"]:
                sys.exit("The server has no worker.")
        finally:
            server.terminate()
    if server.returncode:
        sys.exit(f"The server ended with status {server.returncode}.")
    print(f"served: the console and {len(static)} static files")


def main(uv: str, kind: str, *demo_options: str) -> None:
    uv = str(Path(uv).absolute()) if "/" in uv else uv
    with tempfile.TemporaryDirectory() as folder:
        place = Path(folder)
        casework = install(uv, kind, place)
        run(casework, "demo", *demo_options, cwd=place)
        waiting = json.loads(run(casework, "approvals", "list", "--json", cwd=place / "demo"))
        if "37" not in [approval["case"] for approval in waiting]:
            sys.exit("The demo left no approval for packet 37.")
        print(f"demo: {len(waiting)} approvals wait")
        check_server(casework, place / "demo")
    print(f"The {kind} install works on Python {sys.version.split()[0]}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
