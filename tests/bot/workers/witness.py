from rules.engine.report import Report


class Witness(Report):
    """A report that also tells the process that made it. It has a module of its own, so that it can be unpickled."""

    surroundings: dict | None = None
