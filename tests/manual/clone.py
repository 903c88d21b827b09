"""A scratch folder that stands for a reader's clone: set up, with the files that the manual names, and the demo on."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from datetime import date
from pathlib import Path

import duckdb
import httpx

from tests.manual.examples import ROOT
from tests.support.tablefiles import write, write_workbook

_HERE = Path(__file__).parent
_MARK_IT = "Give it a stand-in, or put <!-- not run: WHY --> above it."


class Clone:
    def __init__(self, folder):
        self.folder = folder
        # From what the manual writes to what the tests have in its place.
        self.stand_ins = {"/home/me/": f"{folder}/"}
        # With no other program on the path, an example cannot install or fetch anything.
        self.environment = {
            "PATH": str(folder / ".venv/bin"),
            "HOME": str(folder),
            "SAYSO_DATA_DIR": str(folder / "state"),
            "SAYSO_SERVER__PORT": "0",
        }

    def adapted(self, text):
        """With the stand-ins. It fails on anything else that would reach beyond the folder."""
        known = "|".join(rf"(?<![\w$]){re.escape(name)}" for name in self.stand_ins)
        beyond = re.search(r"\w+://\S*|(?<![^\s\"'=>])[/~]\S+|OPENAI_API_KEY", re.sub(known, "x", text))
        assert not beyond, f"An example names {beyond[0]}. {_MARK_IT}"
        return re.sub(known, lambda found: self.stand_ins[found[0]], text)

    def run(self, command):
        """Its exit code and output. A server is stopped once it is ready. Variables last to the next command."""
        with self.running(command) as (code, output):
            return code, output

    @contextmanager
    def running(self, command):
        script = (
            f". ./.variables; set -a -o pipefail\n{self.adapted(command)}\ncode=$?; export -p >.variables; exit $code"
        )
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        shell = [shutil.which("bash"), "-c", script]
        with subprocess.Popen(shell, cwd=self.folder, env=self.environment, process_group=0, **streams) as process:
            try:
                yield _outcome(process)
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGTERM)
                process.communicate()


def _outcome(process):
    output = ""
    for line in process.stdout:
        output += line
        if serving := re.match(r"Sayso is running at (\S+),", line):
            httpx.get(f"{serving[1]}/readyz", verify=False, timeout=60).raise_for_status()
            return 0, output
    return process.wait(), output


@contextmanager
def demo_clone(folder):
    clone, address = Clone(folder), str(folder / ".warm")
    _lay_out(folder, address)
    keeper = [sys.executable, "-P", _HERE / "warm.py", "keep", address]
    with subprocess.Popen(
        keeper, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, env={"PYTHONUNBUFFERED": "1"}
    ) as warm:
        try:
            warm.stdout.readline()
            with clone.running("scripts/start --demo") as (code, output):
                assert code == 0, output
                clone.environment["SAYSO_URL"] = url = re.search(r"http://[\d.:]+", output)[0]
                token = clone.run("sayso token add --user demo-member")[1].strip()
                clone.stand_ins |= {"http://127.0.0.1:8080": url, "Bearer TOKEN": f"Bearer {token}"}
                clone.url, clone.token = url, token
                yield clone
        finally:
            warm.kill()


def _lay_out(folder, address):
    shutil.copytree(_HERE / "samples", folder, dirs_exist_ok=True)
    write_workbook(
        folder / "invoices.xlsx",
        Invoices=[
            ["number", "issued", "customer_id", "total", "paid_on"],
            ["A-1", date(2025, 3, 14), 1, 120.5, None],
            ["A-2", date(2025, 3, 20), 1, 300, date(2025, 4, 2)],
        ],
    )
    with duckdb.connect(folder / "marts.duckdb") as marts:
        marts.execute("CREATE TABLE targets AS SELECT 2025 AS year, 900 AS revenue")
    write(folder / ".variables", "")
    warm = shlex.join([sys.executable, "-I", "-S", str(_HERE / "warm.py"), "run", address])
    write(folder / ".venv/bin/sayso", f'#!/bin/sh\nexec {warm} "$@"\n').chmod(0o755)
    write(folder / "scripts/setup", "#!/bin/sh\n").chmod(0o755)
    shutil.copy(ROOT / "scripts/start", folder / "scripts")
    (folder / ".venv/bin/dirname").symlink_to(shutil.which("dirname"))
