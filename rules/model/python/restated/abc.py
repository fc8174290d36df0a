from typing import Any

ABCMeta = type


class ABC:
    _is_whole_ = True


def abstractmethod(function: Any) -> Any:
    return function
