from typing import Any

from rules.model.python.restated.natives import quote


def join(words: Any) -> str:
    return " ".join([quote(word) for word in words])
