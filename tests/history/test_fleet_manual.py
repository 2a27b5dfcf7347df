"""The commands in docs/fleet.md, run as they stand on a server of their own."""

import json
import os
import re
import shlex
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.core.traffic import cachetop, export, write_lines
from tests.history.servers import Server, programs, sql, stored_count, until
from tests.history.traffic import collect, fleet_lines

pytestmark = pytest.mark.slow

PAGE = (Path(__file__).parents[2] / "docs/fleet.md").read_text()
LINES = fleet_lines(usage=30)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """The server after the whole page, and what the page's last commands printed."""
    folder = tmp_path_factory.mktemp("fleet")
    with closing(Server()) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("CACHETOP_HOME", str(folder / "home"))
        page = PAGE.replace("db.example", f"127.0.0.1:{server.port}").replace("/var/log/app", str(folder / "logs"))
        path = os.pathsep.join([str(Path(sys.executable).parent), str(programs()), os.environ["PATH"]])
        environment = {"PATH": path, "HOME": str(folder), "LANG": "C.UTF-8"}
        *setting_up, looking, querying = re.findall(r"(?s)```sh\n(.*?)```", page)

        def shell(script):
            done = subprocess.run(["bash", "-ec", script], env=environment, cwd=folder, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            return done.stdout

        def collect_until(count, arguments, variables):
            write_lines(folder / "logs" / f"{count}.jsonl", LINES[:count])
            with subprocess.Popen(arguments, env=environment | variables, stdout=subprocess.DEVNULL) as tail:
                until(lambda: stored_count(server.url("cachetop")) == count or tail.poll())
                tail.terminate()
            assert stored_count(server.url("cachetop")) == count

        (folder / "logs").mkdir()
        collect(folder / "old.db", write_lines(folder / "old.jsonl", LINES[:20]))
        for script in setting_up:
            shell(script)
        (folder / "pgpass").write_text(re.search(r"pgpass\n(.*:collector:.*\n)", PAGE)[1].replace("db.example", "*"))
        (folder / "pgpass").chmod(0o600)
        unit = dict(re.findall(r"Environment=(\w+)=(.*)", page)) | {"PGPASSFILE": str(folder / "pgpass")}
        collect_until(40, shlex.split(re.search(r"ExecStart=\S*/(cachetop tail .*)", page)[1]), unit)
        sidecar = {"CACHETOP_DB": re.search(r'CACHETOP_DB, value: "(.*)"', page)[1], "PGPASSWORD": "collector-password"}
        collect_until(len(LINES), json.loads(re.search(r"command: (.*)", page)[1]), sidecar)
        yield server, shell(looking) + shell(querying)


def as_role(server, role):
    return server.url("cachetop", f"{role}:{role}-password")


def test_the_page_leads_to_one_view_with_the_bytes(fleet):
    printed = fleet[1]
    assert [word for word in ("a-1", "b-4", "Now: 14:", "| v2") if word not in printed] == []


def test_a_viewer_gets_every_figure_and_no_prompt_text(fleet):
    viewer, reader = (as_role(fleet[0], role) for role in ("viewer", "reader"))
    assert export("--db", viewer) == export("--db", reader)
    for command in ("why --service bot --where host=b-3", "why --service bot --markdown", "whatif", "report", "doctor"):
        done = cachetop(*command.split(), "--db", viewer)
        assert (done.returncode, re.search("Now: 14|lantern|viewer-password", done.stdout + done.stderr)) == (0, None)
    with pytest.raises(Exception, match="permission denied"):
        sql(viewer, "SELECT * FROM cachetop.blocks")


def test_a_reader_can_neither_collect_nor_prune(fleet, tmp_path):
    reader, path = as_role(fleet[0], "reader"), write_lines(tmp_path / "log.jsonl", fleet_lines(seed=2))
    for arguments in (["ingest", path], ["prune", "--older-than", "0s"]):
        done = cachetop(*arguments, "--db", reader)
        assert (done.returncode, "permission denied" in done.stderr, "only reads" in done.stderr) == (2, True, True)
    assert stored_count(reader) == len(LINES)


def test_the_view_has_the_fields_of_a_record(fleet):
    viewer = as_role(fleet[0], "viewer")
    rows = {row["id"]: row for (row,) in sql(viewer, "SELECT to_jsonb(requests) FROM cachetop.requests")}
    for record in export("--db", viewer):
        row = rows.pop(record["id"])
        assert row.keys() == record.keys() | {"saved_usd"}
        for name, value in record.items():
            if name not in ("ts", "expires_at"):
                assert row[name] == (pytest.approx(value) if isinstance(value, float) else value)
    assert rows == {}


@pytest.mark.parametrize(
    "spelling",
    [
        "report --db postgresql://reader:hunter2@{}/cachetop",
        "report --db postgresql://reader@{}/cachetop?password=hunter2",
        "report --db postgresql://reader:a@hunter2@{}/cachetop",
        "report --db postgresql://reader:hunter2%zz@{}/cachetop",
        "report --db postgresql://reader:hunter2@{}/cachetop?sslmode=require",
        "report --db mysql://reader:hunter2@{}/cachetop",
        "report postgresql://reader:hunter2@{}/cachetop",
    ],
)
def test_a_failure_to_connect_is_one_line_without_the_password(fleet, spelling):
    done = cachetop(*spelling.format(f"127.0.0.1:{fleet[0].port}").split())
    assert (done.returncode, done.stderr.count("\n"), "hunter2" in done.stdout + done.stderr) == (2, 1, False)


def test_no_password_is_stored(fleet):
    dump = subprocess.run(
        [programs() / "pg_dump", fleet[0].url("cachetop")], capture_output=True, text=True, check=True
    )
    assert ("msg_1_00001" in dump.stdout, "-password" in dump.stdout) == (True, False)
