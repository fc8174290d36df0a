from typing import Any

MappingProxyType = dict


class SimpleNamespace:
    _is_whole_ = True

    def __init__(self, **named: Any) -> None:
        for name, value in named.items():
            setattr(self, name, value)
