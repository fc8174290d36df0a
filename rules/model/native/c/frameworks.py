"""The test frameworks of C++, and `assert`: how a case is written, checks and skips.

Sources: GoogleTest's "Testing Reference" and "Assertions Reference", and Catch2's "Test cases and sections",
"Assertion Macros" and "Skipping Test Cases at Runtime".
"""

from msgspec import Struct

from rules.core.regex import regex
from rules.syntax.c_statements import is_string
from rules.syntax.c_tokens import Definition


class Framework(Struct, frozen=True):
    cases: tuple[str, ...]
    skip: str
    header: str
    """Only in the versions that can skip. Catch2 before 3 and doctest, which share its macros, cannot."""


GOOGLE_TEST = Framework(
    ("TEST", "TEST_F", "TEST_P", "TYPED_TEST", "TYPED_TEST_P", "GTEST_TEST"), "GTEST_SKIP", "gtest/gtest.h"
)
CATCH2 = Framework(
    (
        *("TEST_CASE", "TEST_CASE_METHOD", "SCENARIO", "TEMPLATE_TEST_CASE", "TEMPLATE_TEST_CASE_METHOD"),
        *("TEMPLATE_TEST_CASE_SIG", "TEMPLATE_LIST_TEST_CASE", "TEMPLATE_LIST_TEST_CASE_METHOD"),
        "TEMPLATE_PRODUCT_TEST_CASE",
    ),
    "SKIP",
    "catch2/catch_test_macros.hpp",
)
FRAMEWORKS = (GOOGLE_TEST, CATCH2)

HOLDS = regex(r"assert|(ASSERT|EXPECT)_TRUE|(BOOST_)?(REQUIRE|CHECK)|BOOST_TEST")
"""The checks that fail unless their first argument is true."""
DOES_NOT_HOLD = regex(r"(ASSERT|EXPECT|REQUIRE|CHECK)_FALSE")
COMPARES = regex(r"(?:ASSERT|EXPECT|(?:BOOST_)?(?:REQUIRE|CHECK))_(LT|LE|GT|GE|EQ|NE)")
RELATIONS = {"LT": "<", "LE": "<=", "GT": ">", "GE": ">=", "EQ": "==", "NE": "!="}
FAILS = ("FAIL", "FAIL_CHECK", "ADD_FAILURE", "GTEST_FAIL", "abort", "terminate", "MPI_Abort")
EXITS = ("exit", "_exit", "_Exit", "quick_exit")
MAY_CHECK = regex(r"(?i:assert|expect|require|check|verif|validat|compar)|FAIL|^(abort|terminate|MPI_Abort)$")
"""Whatever else may be a check."""


class Case(Struct, frozen=True):
    framework: Framework
    definition: Definition

    @property
    def name(self) -> str:
        parts = self.definition.parameters
        if self.framework is GOOGLE_TEST:
            return ".".join("".join(token.text for token in part) for part in parts)
        return next((part[0].text.strip('"') for part in parts if part and is_string(part[0])), "")


def case_of(definition: Definition) -> Case | None:
    framework = next((each for each in FRAMEWORKS if definition.name.text in each.cases), None)
    is_case = framework and (framework is not GOOGLE_TEST or len(definition.parameters) == 2)
    return Case(framework, definition) if framework and is_case else None
