"""What to run, as in: make bench ARGS="fleet members=100 large=0 phases=ingest,churn"."""

from dataclasses import dataclass

PHASES = ("join", "ingest", "idle", "commands", "churn", "restart", "bundle", "services")


@dataclass(frozen=True)
class Options:
    members: tuple[int, ...] = (100, 1000)
    objects: int = 2000
    large: int = 3
    """How many members of `pods` pods make a fleet of their own."""
    pods: int = 150_000
    phases: tuple[str, ...] = PHASES
    rates: tuple[int, ...] = (250, 1000, 2500, 5000, 10_000, 20_000, 40_000)
    seconds: int = 5
    """Of churn at each rate."""
    database_url: str = ""
    """The inventory's tables there are dropped."""

    @classmethod
    def parse(cls, arguments):
        readers = {
            "members": lambda text: tuple(filter(None, _numbers(text))),
            "objects": int,
            "large": int,
            "pods": int,
            "phases": _phases,
            "rates": _numbers,
            "seconds": int,
            "database-url": str,
        }
        given = {}
        for key, _, text in (argument.partition("=") for argument in arguments):
            if key not in readers:
                raise ValueError(f"no option {key}. There are: {', '.join(readers)}")
            given[key.replace("-", "_")] = readers[key](text)
        return cls(**given)


def _numbers(text):
    return tuple(sorted(set(map(int, text.split(",")))))


def _phases(text):
    if unknown := set(text.split(",")) - set(PHASES):
        raise ValueError(f"no phase {', '.join(unknown)}. There are: {', '.join(PHASES)}")
    return tuple(text.split(","))
