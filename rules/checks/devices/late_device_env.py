"""`*_VISIBLE_DEVICES` is set when the runtime has already read it."""

from collections.abc import Iterator

from rules.checks.devices.unplayed import at_each_played
from rules.checks.rule import Example, Rule
from rules.core.finding import Defect, Severity, Undecided
from rules.core.prose import code
from rules.facts.device_settings import Setting, settings_in
from rules.facts.view import View

_SUBJECT = "visible devices"


def judge(setting: Setting, view: View) -> Iterator[Defect | Undecided]:
    place, name = setting.place, code(setting.variable)
    if setting.gaps:
        reason = "the GPU runtime may have started"
        yield Undecided(
            path=place.path, symbol=setting.symbol, subject=_SUBJECT, reason=reason, gaps=setting.gaps, places=(place,)
        )
    if not setting.trail:
        return
    *way, start = setting.trail
    reached = f", reached from {code(way[0])}" if way else ""
    yield Defect(
        place=place,
        symbol=setting.symbol,
        subject=_SUBJECT,
        message=f"{name} is set after the GPU runtime has started, in {code(start.note)} at {code(start)}{reached}. "
        "The runtime reads it only once, so this process keeps the cards that it saw then. Set it before that runs?",
        gist=f"{name} is set too late to take effect",
        kind="late setting",
        related=(start.noted("starts the runtime"), *(step.noted("leads there") for step in way)),
        blame=setting.trail,
    )


_PIN = 'os.environ["HIP_VISIBLE_DEVICES"] = os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]\n'
_PROBE = "HAS_GPU = torch.cuda.is_available()\n"
_IMPORTS = "import os\n\nimport torch\n\n"

RULE = Rule(
    id="late-device-env",
    severity=Severity.MEDIUM,
    summary="`*_VISIBLE_DEVICES` is set after the GPU runtime has started.",
    explanation="CUDA and ROCm read these variables once, when they start. `is_available`, `current_device`, a "
    "device's properties and a tensor on a device all start them, also in a fixture that the test asks for, "
    "in a module that is imported on the way or "
    "in a `conftest.py` above. A later setting is ignored, so workers that should each have a card all land on the "
    "first.\n\nSet the variable before those calls and imports, at the top of the outermost `conftest.py`.",
    stays_quiet="A setting for a child process; a bare `import torch` and `device_count()`, which start nothing; "
    "putting an old value back; a test that sets the variable and uses no GPU afterwards.",
    flagged=Example(files={"tests/conftest.py": _IMPORTS + _PROBE + _PIN}, at="tests/conftest.py:6"),
    quiet=Example(files={"tests/conftest.py": _IMPORTS + _PIN + _PROBE}),
    hidden=Example(files={"tests/conftest.py": _IMPORTS + "import farm\n\nHAS_GPU = farm.has_gpu()\n" + _PIN}),
    check=at_each_played(settings_in, judge),
)
