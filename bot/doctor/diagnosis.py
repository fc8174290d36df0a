"""The result of one check."""

from dataclasses import dataclass
from enum import StrEnum


class Grade(StrEnum):
    OK = "ok"
    WARNING = "warn"
    FAULT = "FAIL"


@dataclass(frozen=True)
class Diagnosis:
    grade: Grade
    topic: str
    found: str
    remedy: str | None = None


def ok(topic: str, found: str) -> Diagnosis:
    return Diagnosis(Grade.OK, topic, found)


def warning(topic: str, found: str, remedy: str) -> Diagnosis:
    return Diagnosis(Grade.WARNING, topic, found, remedy)


def fault(topic: str, found: str, remedy: str) -> Diagnosis:
    return Diagnosis(Grade.FAULT, topic, found, remedy)
