"""Open MPI, dash and the everyday wrappers start on the model what the real ones start, and end as they do."""

import os
import shutil
import subprocess

import pytest

from rules.core.place import Place
from rules.facts.plays import Colour, play_command
from rules.model.world.faults import ProgramFault
from rules.model.world.tree import Node
from tests.needs import need
from tests.repos import project_of, write

JOB = '#!/bin/sh\necho "${PWD##*/} ${MODE:-} $*" >> "$LOG"\nexit "$CODE"\n'
OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    "OMPI_MCA_plm": "isolated",
}
LINES = [
    "mpirun -np 2 job a",
    "mpirun -n 3 --oversubscribe --tag-output job -n 5",
    "mpirun --mca btl self -x MODE=fast --bind-to none -c 2 job",
    "mpirun -q -np 1 -wdir sub --timeout 60 job a",
    "timeout -k 5 -s INT 60 job a",
    "timeout --preserve-status --foreground 60 job",
    "env -u X -C sub MODE=fast job a",
    "env -S 'MODE=fast job a' b",
    "nice -n 1 stdbuf -oL -e 0 job -n 2",
    "flock -w 5 lock -c 'job a'",
    "echo a b c | xargs -n2 job",
    "dash -c 'job a; job b'",
    "dash -ec 'job a; job b; true'",
    "dash -c 'job a; true'",
    "dash -ec 'job a | cat'",
    "dash -ec 'job a && job b; true'",
    "dash -ec 'x=$(job a); true'",
    "dash -ec 'f() { local x=\"$(job a)\"; }; f'",
    "dash -c 'job a & wait'",
    "dash -c 'job a & wait $!'",
    "dash -c '(cd sub; MODE=fast job \"$@\")' name a b",
]


@pytest.mark.parametrize("line", LINES)
def test_starts_and_ends_as_the_real_one(line, tmp_path):
    need(shutil.which(line.split()[0]), line.split()[0])
    files = {"run.sh": f"{line}\n", "sub/file": ""}
    write(root := tmp_path / "root", files)
    write(tmp_path, {"bin/job": JOB})
    (tmp_path / "bin/job").chmod(0o755)

    def really(code):
        given = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "LOG": f"{tmp_path}/{code}.log", "CODE": str(code)}
        return subprocess.run(["bash", "run.sh"], cwd=root, env=OPEN_MPI | given, capture_output=True, check=False)

    assert really(0).returncode == 0
    fault = ProgramFault(what="job exits 1", hits=lambda node: node.name == "job")
    with project_of(files) as project:
        healthy, failing = (
            play_command(project, ["bash", "run.sh"], Place.at("run.sh", 1), healthy=True, fault=each)
            for each in (None, fault)
        )
    ranks = next((node.ranks.data for node in healthy.all_seen(Node) if node.ranks), 1)
    started = [
        f"{node.cwd or 'root'} {node.env['MODE'].data if 'MODE' in node.env else ''} "
        + " ".join(word.data for word in node.argv[1:])
        for node in healthy.all_seen(Node)
        if node.name == "job"
    ]
    assert started * ranks == (tmp_path / "0.log").read_text().splitlines()
    assert failing.colour is (Colour.RED if really(1).returncode else Colour.GREEN)
