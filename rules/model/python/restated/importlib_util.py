from typing import Any

from rules.model.python.restated.natives import _run_path


class _Spec:
    def __init__(self, name: str, location: Any) -> None:
        self.name, self.origin, self.loader = name, location, self

    def exec_module(self, module: Any) -> None:
        pass


spec_from_file_location = _Spec


def module_from_spec(spec: _Spec) -> Any:
    return _run_path(spec.origin, spec.name)
