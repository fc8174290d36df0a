import json

import jsonschema
import pytest
import yaml

from rules.core.finding import Severity
from rules.core.options import LaunchWrapper, Options, OutsideLimit
from rules.engine.config_reader import read_options
from tests.generated import DOCS, generated_files

FULL = """\
fail_on: high
rules:
  stray-files: off
  copied-helper: low
paths:
  exclude: [tests/legacy/]
  tests: validation/
thresholds: {gpu_memory_gb: 24}
skip_patterns: ["NOT RUN"]
probes: [count-cards]
launch_wrappers:
  - {name: on-device, timeout_flag: --max-time, multi_rank: true}
limits:
  - lane: nightly*
    time: 1h 30min
"""


def read(text):
    options, problems = read_options("c.yml", text)
    return options, [(problem.line, problem.message) for problem in problems]


def test_every_option_is_read():
    options, problems = read(FULL)
    assert problems == []
    assert (options.fail_on, options.thresholds.gpu_memory_gb) == (Severity.HIGH, 24)
    assert options.enabled == {"stray-files": False, "copied-helper": True}
    assert options.severities == {"copied-helper": Severity.LOW}
    assert (options.exclude, options.test_paths) == (("tests/legacy/",), ("validation/",))
    assert (options.skip_patterns, options.probes) == (("NOT RUN",), ("count-cards",))
    assert options.launch_wrappers == (LaunchWrapper("on-device", "--max-time", multi_rank=True),)
    assert options.limits == (OutsideLimit("nightly*", 5400, 15),)


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "rules:\n", "---\n"])
def test_an_empty_file_is_the_defaults(text):
    assert read(text) == (Options(), [])


def test_case_spacing_and_tabs_do_not_matter():
    assert read("Fail-On : HIGH\nRules:\n\tStray_Files: False\n") == read("fail_on: high\nrules: {stray-files: off}")


@pytest.mark.parametrize(
    ("text", "line", "advice"),
    [
        ("\nfail_onn: high", 2, "did you mean 'fail_on'?"),
        ("paths:\n  exlude: [a]", 2, "did you mean 'exclude'?"),
        ("rules:\n  silent-skips: off", 2, "did you mean 'silent-skip'?"),
        ("rules:\n  silent-skip: loud", 2, "it is one of on, off, high, medium, low, nit"),
        ("thresholds:\n  near_timeout: 80", 2, "less than or equal to 1"),
        ("limits:\n  - lane: a\n    time: 90", 3, "give a time with its unit"),
        ("rules: [silent-skip]", 1, "takes lines of 'key: value'"),
        ("rules:\n  a: b\n c: d", 3, "not valid YAML"),
        ("- fail_on", 1, "expected lines of"),
        ("fail_on: low\nfail_on: off", 2, "set twice"),
    ],
)
def test_a_mistake_is_named_with_its_line(text, line, advice):
    options, problems = read(text)
    assert options == Options()
    assert any(at == line and advice in message for at, message in problems), problems


def test_a_mistake_leaves_the_other_options_in_force():
    options, problems = read("fail_on: high\nrule: {}\nprobe: x\n")
    assert (options.fail_on, len(problems)) == (Severity.HIGH, 1)


def test_the_published_schema_agrees():
    schema = json.loads(generated_files()[DOCS / "skipjack.schema.json"])
    jsonschema.validate(yaml.safe_load(FULL), schema)
    for wrong in ({"fail_onn": "high"}, {"rules": {"silent-skips": "off"}}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(wrong, schema)
