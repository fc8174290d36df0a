"""Generated scripts are played, and run by real bash. What the model calls known must be what bash does."""

import random
import re

from rules.core.place import Place
from rules.core.values import HOLE
from rules.facts.plays import play_command
from rules.model.world.faults import ProgramFault
from rules.model.world.texts import Text
from rules.model.world.tree import Node
from tests.repos import project_of
from tests.shell_scripts import CHOICES, bash, status_script

HERE = Place.at("here", 1)
SCRIPTS = 100

WORDS = ("a", "'b c'", "7", "12", "''", "x.y/z.py", "1,2,,3", "' p '", "30s", "$'l\\nm'", "k=v", '"$U"', "$n", '"$y"')
VALUES = (
    *("{word}", "{word}{word}", '"${{x:-{word}}}"', "${{y:+{word}}}", '"${{x%.*}}"', '"${{x##*/}}"', "${{#x}}"),
    *(
        '"${{x//,/ }}"',
        '"${{x/[0-9]/N}}"',
        '"${{y:1:2}}"',
        '"${{x^^}}"',
        '"${{x%[smh]}}"',
        "$((n * 3 % 7))",
        "$((n++))",
    ),
    *('"${{l[1]}}"', '"${{l[*]}}"', "${{#l[@]}}", '"${{m[k]:-none}}"', '"$(echo $x {word})"', '"$(f {word})"'),
    *('"$(printf %s-%s {word} {word})"', '"$(echo {word} | {tool})"', '"$(printf "%s\\n" "${{l[@]}}" | {tool})"'),
    *('"$(cat log)"', '"$(cat log | {tool} | {tool})"', '"$(printf %s {word} | wc -l)"', "$?"),
)
TOOLS = (
    *(
        "wc -l",
        "wc -w",
        "head -1",
        "tail -n +2",
        "sort -r",
        "uniq",
        "grep -c '[0-9]'",
        "grep -v a",
        "grep -oE '[a-z]+'",
    ),
    *(
        "cut -d, -f2-",
        "tr a-z A-Z",
        "tr -d ' '",
        "tr '\\n' ,",
        "sed 's/[0-9]*/<&>/g'",
        "sed -n 's/=.*//p'",
        "paste -sd+",
    ),
    *("awk '{print $2}'", "awk -F, '{print $NF}'", "xargs"),
)
TESTS = ('[ -z "$x" ]', '[ "$n" -gt 2 ]', "[[ $x == *,* ]]", "[[ $y =~ ^[0-9]+s?$ ]]", "((n % 2))", '[ "$U" = 1 ]')
STATEMENTS = (
    *("x={value}", "y={value}", "x+={value}", "n=$((n + 2))", "l+=({value})", "l=($x {word})", "l[3]={value}"),
    *("m[k]={value}", "unset 'l[0]'", "echo {value} >> log", "echo {value} > log", "IFS=, read -r x y <<< {value}"),
    *("read -ra l <<< {value}", "mapfile -t l < log", "set -- $y {word}; shift", "(x={value})", "{test} && y={value}"),
    *("job {value}", "job $x $y", 'job "${{l[@]}}"', 'job "$@" $#'),
)
BLOCKS = (
    "if {test}; then {statement}; else {statement}; fi",
    'for y in "${{l[@]}}"; do {statement}; {test} && break; {statement}; done',
    "for ((i = 0; i < 2; i++)); do {statement}; done",
    'while read -r y; do {statement}; done <<< "$(cat log)"',
    "case $x in a*) {statement} ;; *[0-9]) {statement} ;; *) {statement} ;; esac",
    "g() {{ local x={word}; {statement}; {test} || return 3; {statement}; }}; g",
)
START = 'x=a y=1 n=1; l=(p q); declare -A m; : > log; f() { echo "<$1>"; echo e >&2; }'
END = 'job "$x"; job "$y"; job $n; job "${l[*]}"; job "$(cat log)"'


class Filler(dict):
    def __init__(self, seed):
        super().__init__()
        self.random = random.Random(seed)

    def __missing__(self, kind):
        forms = {"word": WORDS, "value": VALUES, "tool": TOOLS, "test": TESTS, "statement": STATEMENTS}[kind]
        form = self.random.choice(forms)
        return form.format_map(self) if kind in ("value", "statement") else form


def value_script(seed):
    filler = Filler(seed)
    lines = [filler.random.choice(BLOCKS + ("{statement}",) * 6).format_map(filler) for _ in range(6)]
    return "\n".join([START, *lines, END, ""])


def played_jobs(project, path, env):
    played = play_command(project, ["bash", path], HERE, healthy=True, env=env)
    jobs = (node for node in played.all_seen(Node) if node.name == "job")
    return ["|".join(word.data for word in node.argv[1:]) for node in jobs]


def real_jobs(script, unknown, folder):
    (folder / "script.sh").write_text(script)
    job = 'exec 9>&1; job() { local IFS="|"; printf "%s;;" "$*" >&9; }'
    return "\n".join(bash(f"{job}; LC_ALL=C U={unknown}; . ./script.sh", folder)).split(";;")[:-1]


def fits(known, real):
    return re.fullmatch(
        ".*".join(re.escape(part.strip(" |\n")) for part in known.split(HOLE)), real.strip(" |\n"), re.S
    )


def test_a_value_that_is_known_is_what_bash_has(tmp_path):
    scripts = {f"s{seed}.sh": value_script(seed) for seed in range(SCRIPTS)}
    values = known = 0
    with project_of({path: script.encode() for path, script in scripts.items()}) as project:
        for path, script in scripts.items():
            real = {setting: real_jobs(script, setting, tmp_path)[-5:] for setting in "01"}
            given = played_jobs(project, path, {"U": Text("1")})[-5:]
            for ours, theirs in zip(given, real["1"], strict=True):
                assert ours == theirs or (HOLE in ours and fits(ours, theirs)), script
            values, known = values + len(given), known + sum(HOLE not in each for each in given)
            ours = played_jobs(project, path, {})[-5:]
            for setting in "01":
                assert all(map(fits, ours, real[setting])), f"with U unknown, and really {setting}:\n{script}"
    assert known > 0.95 * values


def failing(job):
    return ProgramFault(
        what="it fails", hits=lambda node: node.name == "job" and node.argv[1].data.startswith(f"{job}.")
    )


def test_a_played_failure_ends_as_the_real_one_does(tmp_path):
    scripts = {f"s{seed}.sh": status_script(seed) for seed in range(SCRIPTS)}
    stub = "job() { [[ $1 != $failing.* ]] || { echo > struck; false; }; }"
    decided = trials = 0
    with project_of({path: script.encode() for path, script in scripts.items()}) as project:
        for path, script in scripts.items():
            (tmp_path / "script.sh").write_text(script)
            for job in range(min(script.count("job "), 3)):
                run = "; : > struck; (. ./script.sh) > /dev/null; echo $? $(wc -l < struck)"
                lines = bash("\n".join([stub, *(f"{choice} failing={job}{run}" for choice in CHOICES)]), tmp_path)
                real = [tuple(map(int, line.split())) for line in lines]
                env = {name: Text(value) for name, value in re.findall(r"(\w)=(\d)", CHOICES[-1])}
                sure, open_ = (
                    play_command(project, ["bash", path], HERE, healthy=True, fault=failing(job), env=given).status
                    for given in (env, None)
                )
                assert sure.code == real[-1][0], f"job {job} fails:\n{script}"
                if struck := [code for code, happened in real if happened]:
                    assert any(open_.may_fail if code else open_.may_pass for code in struck), script
                    assert open_.may_fail or not any(struck), f"job {job} fails, and is said to be lost:\n{script}"
                    decided, trials = decided + (open_.may_pass != open_.may_fail), trials + 1
    assert decided > 0.9 * trials > 100
