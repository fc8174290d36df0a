"""Pull requests that change a lane's cases or caps, near a figure kept by hand: `stale-timeout-math`."""

from dataclasses import replace

from tests.oracle.blind import project, sweeps
from tests.oracle.blind.draft import Draft
from tests.oracle.blind.sweeps import Sweep
from tests.oracle.program import Claim, Machine, Run

_COUNTS = (
    ("# {count} {unit} x {minutes} min each, plus the build", r"# (\d+) \w+ x"),
    ("# Sized for {count} {unit} at {cap} s each.", r"for (\d+) "),
    ("# The sweep has {count} {unit}, each capped at {minutes} min.", r"has (\d+) "),
)
_TOTALS = (
    ("# Worst case of the sweep: {total} min, with every launch at its cap.", r"sweep: (\d+) min"),
    ("# The timeouts of the launches add up to {total} min.", r"up to (\d+) min"),
)


def write(draft: Draft) -> Run:
    topic, names = project.subject(draft)
    language = draft.form("bash", "bash", "driver", "pytest", "pytest", "pytest", "unittest")
    figure = draft.form(
        "count-comment", "count-comment", "count-constant", "count-constant", "cap-comment", "sum-comment"
    )
    before, after = _change(draft, figure, topic, names)
    upkeep = draft.form(*["forgotten"] * 5, "miscounted", *["updated"] * 4)
    # What the author believes at this revision.
    believed = draft.revised(before, before if upkeep == "forgotten" else after)
    slip = draft.is_head and upkeep == "miscounted"
    sweep = draft.revised(before, after)
    lane = project.sbatch if draft.form("workflow", "sbatch") == "sbatch" else project.workflow
    history = draft.chance(0.3) and draft.is_head and upkeep == "updated" and before.cap != after.cap
    # Room for either revision, so that nothing overruns.
    minutes = max(each.launches * each.cap for each in (before, after)) // 40 + 20
    count, cap = believed.launches - slip, believed.cap
    unit = "launches" if sweep.dtypes or language in ("bash", "driver") else "cases"
    comment, pattern = draft.pick(_TOTALS if figure == "sum-comment" else _COUNTS)
    total = believed.launches * cap // (120 if slip else 60)
    comment = comment.format(count=count, unit=unit, cap=cap, minutes=cap // 60, total=total)
    constant = draft.pick(["NUM_{}", "EXPECTED_{}", "TOTAL_{}"]).format(unit.upper())

    if figure == "cap-comment":
        remark = f"{cap // (120 if slip else 60)} min" + (" timeout" if language == "bash" else "")
        remark += f" (was {before.cap // 60} min)" if history else ""
        sweep = replace(sweep, remark=remark)
    command, launcher = sweeps.write(draft, language, sweep)
    if figure == "count-constant":
        budget = f"{constant}={count}\nSECONDS_EACH={cap + 30}\nbudget=$(({constant} * SECONDS_EACH))"
        command = project.script(draft, "ci/with_budget.sh", budget, f'timeout "$budget" {command}')
        draft.ignore_low = True
    path = lane(draft, [project.BUILD, command], minutes, comment if figure in ("count-comment", "sum-comment") else "")
    claim = {
        "count-comment": Claim(path, pattern, "launches"),
        "count-constant": Claim("ci/with_budget.sh", constant + r"=(\d+)", "launches"),
        "cap-comment": Claim(launcher, r"# (\d+) min", "cap", 60),
        "sum-comment": Claim(path, pattern, "total", 60),
    }[figure]
    return Run(path, Machine({sweep.binary: "echo PASSED"}), sweep.binary, claim=claim)


def _change(draft: Draft, figure: str, topic: str, names: list[str]) -> tuple[Sweep, Sweep]:
    count = draft.random.randint(4, 6)
    dtypes = draft.pick([(), (), ("fp16", "bf16")])
    before = Sweep(topic, names[:count], draft.pick([120, 240, 360, 480]), "cases", dtypes)
    changes = ["more-cases", "more-cases", "more-cases", "fewer-cases", "one-disabled", "one-swapped", "added-disabled"]
    if figure == "cap-comment":
        changes = ["higher-cap"] * 5 + ["slightly-higher-cap"]
    elif figure == "sum-comment":
        changes = ["more-cases", "more-cases", "higher-cap", "higher-cap", "one-swapped"]
    change = draft.form(*changes)
    if change.endswith("cap"):
        before = replace(before, carried="cap")
    return before, {
        "more-cases": replace(before, cases=names[: count + draft.random.randint(2, 3)]),
        "fewer-cases": replace(before, cases=names[1:count]),
        "one-disabled": replace(before, cases=names[1:count], disabled=(names[0],)),
        "one-swapped": replace(before, cases=names[1 : count + 1]),
        "added-disabled": replace(before, disabled=(names[count],)),
        "higher-cap": replace(before, cap=before.cap * 2),
        "slightly-higher-cap": replace(before, cap=before.cap + 5),
    }[change]
