"""Pull requests that move a lane's worst case, or its limit: `wall-clock-overrun`."""

import math
from dataclasses import replace

from tests.oracle.blind import project, sweeps
from tests.oracle.blind.draft import Draft
from tests.oracle.blind.sweeps import Sweep
from tests.oracle.program import Machine, Run


def write(draft: Draft) -> Run:
    topic, names = project.subject(draft)
    language = draft.form("bash", "bash", "bash", "driver", "driver", "pytest", "pytest", "unittest")
    changes = ["more-cases", "more-cases", "higher-cap", "higher-cap", "lower-limit", "more-dtypes"]
    change = draft.form(*changes, *(["retries", "serialised"] if language in ("bash", "driver") else []))
    carried = {"more-cases": "cases", "higher-cap": "cap"}.get(change, draft.pick(["cases", "cap"]))
    count = draft.random.randint(3, 5)
    before = Sweep(topic, names[:count], draft.pick([240, 300, 420, 600]), "cases" if carried == "cases" else "cap")
    before = replace(
        before, dtypes=draft.pick([(), (), ("fp16", "bf16")]), disabled=tuple(names[9 : draft.pick([9, 10])])
    )
    after = before
    match change:
        case "more-cases":
            after = replace(before, cases=names[: count + draft.random.randint(2, 3)])
        case "higher-cap":
            after = replace(before, cap=before.cap * draft.pick([3, 4]) // 2)
        case "more-dtypes":
            after = replace(before, dtypes=("fp16", "bf16", "fp8") if before.dtypes else ("fp16", "bf16"))
        case "retries":
            after = replace(before, attempts=2)
        case "serialised":
            before = replace(before, parallel=True)

    compiles = draft.form("compile", "no-compile") == "compile"
    share = 0.8 if compiles else 1
    low, high = (_estimate(sweep) / share / 60 for sweep in (before, after))
    tight = math.floor(high * draft.random.uniform(0.8, 0.94))
    roomy = math.ceil(high * draft.random.uniform(1.05, 1.25))
    aim = draft.pick(["tight"] * 5 + ["roomy"] * 2 + ["raised", "raised", "parallel"])
    if change == "lower-limit":
        limits = (roomy + 30, tight if aim == "tight" else roomy)
    elif aim == "parallel" and language in ("bash", "driver") and change not in ("retries", "serialised"):
        draft.shape.append("parallel")
        before, after = replace(before, parallel=True), replace(after, parallel=True)
        limits = (tight, tight)
    else:
        tight = max(tight, math.ceil(low * 1.03))
        limits = {"tight": (tight, tight), "raised": (tight, roomy)}.get(aim, (roomy, roomy))

    lane = project.sbatch if draft.form("workflow", "sbatch") == "sbatch" else project.workflow
    command, _ = sweeps.write(draft, language, draft.revised(before, after))
    path = lane(draft, [project.BUILD if compiles else project.INSTALL, command], draft.revised(*limits))
    return Run(path, Machine({before.binary: "echo PASSED"}), before.binary)


def _estimate(sweep: Sweep) -> int:
    """Only to put the limit near the worst case."""
    return sweep.cap * (1 if sweep.parallel else sweep.launches * sweep.attempts)
