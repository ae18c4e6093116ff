"""What one run has spent and set aside under each of its caps."""

from collections import defaultdict

RUN_CAP = "this run (--evals-budget)"
TOTAL_CAP = "all runs (--evals-total-budget)"


class Caps:
    """By a cap's name. A batch's reservation counts as `spent`, as no call should wait hours."""

    def __init__(self) -> None:
        self.spent: defaultdict[str, float] = defaultdict(float)
        self.held: defaultdict[str, float] = defaultdict(float)

    def room(self, name: str, cap: float) -> float:
        return cap - self.spent[name] - self.held[name]


def no_room(name: str, cap: float, room: float, usd: float) -> str:
    left = f"${max(0, room):.4f} left, and the next call could cost ${usd:.4f}"
    return f"The budget of ${cap:g} for {name} has {left}."
