"""Seeded shell scripts whose jobs may fail, and real bash to run them."""

import random
import shutil
import subprocess

from tests.tools import need

CHOICES = [f"A={a} B={b}" for a in "01" for b in "01"]

STATUS_FORMS = (
    *("{job}",) * 5,
    "{job} || true",
    "{job} || echo failed",
    "{job} || exit 1",
    "{job} || exit 0",
    "{job} || rc=1",
    "{job} || rc=$?",
    "{job} || {{ echo failed; exit 2; }}",
    "{job} || bad+=(x)",
    "{job} && echo passed",
    "{job} && {job}",
    "{job} && echo passed || rc=1",
    "{job}; rc=$?",
    "{job}; rc=$((rc | $?))",
    "{job}; [ $? -eq 0 ] || exit 1",
    "{job} 2>&1 | cat",
    "{job} | cat; rc=${{PIPESTATUS[0]}}",
    "{job} | cat | cat || rc=1",
    "out=$({job})",
    "export out=$({job})",
    'echo "$({job})"',
    "{job} & wait",
    "{job} & wait $!",
    "{job} & first=$!; {job} & wait $first $!",
    "{job} & first=$!; {job} & wait $! || rc=1; wait $first || rc=1",
    "if {job}; then echo passed; else echo failed; fi",
    "if ! {job}; then rc=1; fi",
    "if ! {job}; then exit 1; fi",
    "set +e",
    "set -e",
    "set -o pipefail",
    "echo next",
)
STATUS_BLOCKS = (
    "( {body} )",
    "( {body} ) || rc=1",
    "{{ {body}; }} | cat",
    'if [ "$A" = 1 ]; then {body}; fi',
    "if [[ $B == 1 ]]; then {body}; else {body}; fi",
    'case "$A" in 0) {body} ;; *) {body} ;; esac',
    "for i in 1 2; do {body}; done",
    "f() {{ {body}; }}; f",
    "f() {{ {body}; }}; f || rc=1",
    "f() {{ {body}; return $rc; }}; f",
)
STATUS_STARTS = ("", "set -e", "set -eo pipefail", "set -o pipefail", "trap 'exit $rc' EXIT", "trap 'echo bye' EXIT")
STATUS_ENDS = ("", "echo done", "exit $rc", '[ "$rc" -eq 0 ]', "if ((${#bad[@]} + rc)); then exit 1; fi")


class Writer:
    def __init__(self, seed, forms, blocks, job):
        self.random, self.forms, self.blocks, self.job = random.Random(seed), forms, blocks, job
        self.jobs = 0

    def statement(self, may_nest=True):
        nests = may_nest and self.random.random() < 0.35
        text = self.random.choice(self.blocks if nests else self.forms).format(job="<job>", body="<body>")
        while "<body>" in text:
            body = "; ".join(self.statement(may_nest=False) for _ in range(self.random.randint(1, 2)))
            text = text.replace("<body>", body, 1)
        while "<job>" in text:
            text = text.replace("<job>", self.job.format(id=self.jobs, cap=self.random.randrange(10, 900)), 1)
            self.jobs += 1
        return text


def bash(program, folder):
    need(shutil.which("bash"), "bash")
    done = subprocess.run(["bash", "-c", program], cwd=folder, capture_output=True, text=True, timeout=120, check=False)
    return done.stdout.splitlines()


def status_script(seed):
    writer = Writer(seed, STATUS_FORMS, STATUS_BLOCKS, "job {id}.$i")
    middle = [writer.statement() for _ in range(writer.random.randint(1, 3))]
    start, end = writer.random.choice(STATUS_STARTS), writer.random.choice(STATUS_ENDS)
    return "\n".join(["rc=0; bad=(); i=0", start, *middle, end, ""])
