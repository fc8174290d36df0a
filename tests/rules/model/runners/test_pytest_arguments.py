import pytest

from rules.core.values import Value
from rules.model.runners.pytest.arguments import parse_arguments


def test_no_option_of_the_real_pytest_is_misread(pytestconfig: pytest.Config):
    misread = []
    for action in pytestconfig._parser.optparser._actions:
        for name in action.option_strings:
            read = parse_arguments([Value(name), Value("word")])
            if not read.ambiguous and bool(read.targets) != (action.nargs == 0):
                misread.append(name)
    assert misread == []
