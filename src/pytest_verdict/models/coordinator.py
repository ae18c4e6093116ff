"""What a run's processes share: the budget, the cassette and the count of invalid replies."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pytest_verdict.core.errors import BudgetExceeded, FatalError
from pytest_verdict.core.settings import Settings
from pytest_verdict.storage.cache import Cassette
from pytest_verdict.storage.database import StorageError
from pytest_verdict.storage.ledger import Charge, Ledger

RUN_CAP = "this run (--evals-budget)"
TOTAL_CAP = "all runs (--evals-total-budget)"
# What a gateway calls. They take and give JSON, so the gateway can be in another process.
COORDINATOR_METHODS = ("reserve", "settle", "replay", "record", "tally", "batch")
# Other runs cannot wake this one when they settle, so a wait for them looks again this often.
_POLL_SECONDS = 0.1
_LOST = Charge(model="(lost worker)", input_tokens=0, output_tokens=0, usd=None)


class Caps:
    """What one run has spent and set aside, by the name of a cap."""

    def __init__(self) -> None:
        self.direct: defaultdict[str, float] = defaultdict(float)
        # A batch's reservation counts as spent, as no call should wait hours for it.
        self.batched: defaultdict[str, float] = defaultdict(float)
        self.held: defaultdict[str, float] = defaultdict(float)

    def spent(self, name: str) -> float:
        return self.direct[name] + self.batched[name]

    def room(self, name: str, cap: float) -> float:
        return cap - self.spent(name) - self.held[name]


@dataclass
class _Reservation:
    owner: str
    usd: float
    caps: dict[str, float]
    # It counts against this run's caps already while the ledger is being asked.
    held: bool = False
    granted: bool = False


class RunCoordinator:
    """A run has one, in the process that reports. Use it on one event loop."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._ledger = Ledger(settings)
        self._cassette = Cassette(settings.cassette) if settings.cassette else None
        if self._cassette and not (settings.offline or settings.dry_run):
            self._cassette.check_writable()
        self._reservations: dict[str, _Reservation] = {}
        self.caps = Caps()
        # The `BatchScheduler`, under `--evals-batch`.
        self.scheduler: object = None
        self._settled = asyncio.Event()
        self._invalid: Counter[str] = Counter()
        self._validated: set[str] = set()

    async def reserve(
        self, owner: str, ticket: str, usd: float, caps: Sequence[tuple[str, float]]
    ) -> None:
        """Set `usd` aside under the run's caps and the named `caps`.

        Waits while other reservations are in the way, and raises `BudgetExceeded` if spending is.
        """
        run_cap = {} if self._settings.budget is None else {RUN_CAP: self._settings.budget}
        wanted = self._reservations[ticket] = _Reservation(owner, usd, dict(caps) | run_cap)
        try:
            while ticket in self._reservations and not await self._grant(ticket, wanted):
                alone = self._settings.total_budget is None
                with suppress(TimeoutError):
                    async with asyncio.timeout(None if alone else _POLL_SECONDS):
                        await self._settled.wait()
        finally:
            if not wanted.granted:
                self._reservations.pop(ticket, None)

    async def _grant(self, ticket: str, wanted: _Reservation) -> bool:
        for name, cap in wanted.caps.items():
            _check_room(name, cap, self.caps.spent(name), wanted.usd, "Raise it")
        if any(_over(wanted.usd, self.caps.room(name, cap)) for name, cap in wanted.caps.items()):
            return False
        self._set_held(wanted, True)
        try:
            total = self._settings.total_budget
            wanted.granted = total is None or await self._hold(ticket, wanted.usd, total)
        finally:
            if not wanted.granted:
                self._set_held(wanted, False)
        return wanted.granted

    def _set_held(self, reservation: _Reservation, held: bool) -> None:
        if reservation.held != held:
            reservation.held = held
            for name in reservation.caps:
                self.caps.held[name] += reservation.usd if held else -reservation.usd

    async def _hold(self, ticket: str, usd: float, total: float) -> bool:
        try:
            held, spent = await self._ledger.run(self._ledger.hold, ticket, usd, total)
        except StorageError as error:
            problem = "The total budget cannot be checked, so nothing more is spent."
            raise FatalError(f"{problem} {error}") from None
        remedy = "Run `verdict budget reset`, or raise it"
        _check_room(TOTAL_CAP, total, spent, usd, remedy)
        return held

    async def settle(self, ticket: str | None, charge: Charge | None) -> None:
        """Close or withdraw a reservation, if there was one, and enter the call, if one was made.

        A call of unknown cost counts as all that was reserved for it.
        """
        self._settle(ticket, charge)
        self._settled.set()
        self._settled.clear()

    def _settle(self, ticket: str | None, charge: Charge | None) -> None:
        if reservation := self._reservations.pop(ticket or "", None):
            self._set_held(reservation, False)
        if reservation and reservation.granted and charge:
            if charge["usd"] is None:
                charge = {**charge, "usd": reservation.usd}
            for name in reservation.caps:
                self.caps.direct[name] += charge["usd"] or 0.0
        self._ledger.submit(self._ledger.settle, ticket, charge)

    async def abandon(self, owner: str) -> None:
        """Close the reservations of a process that died. Its calls were made, so they are spent."""
        for ticket, reservation in list(self._reservations.items()):
            if reservation.owner == owner:
                await self.settle(ticket, _LOST if reservation.granted else None)

    async def replay(self, key: str) -> dict[str, Any] | None:
        """The cassette's entry for a request."""
        return self._cassette.get(key) if self._cassette else None

    async def record(self, key: str, entry: dict[str, Any]) -> None:
        if self._cassette:
            self._cassette.put(key, entry)

    async def tally(self, model: str, valid: bool) -> int:
        """Count a reply. Returns how many were invalid, or 0 once any has been valid."""
        if valid:
            self._validated.add(model)
        self._invalid[model] += not valid
        return 0 if model in self._validated else self._invalid[model]

    async def batch(self, method: str, *arguments: Any) -> Any:
        """Call a method of the scheduler."""
        return await getattr(self.scheduler, method)(*arguments)

    def save_cassette(self) -> None:
        """Raises `InputError`."""
        if self._cassette:
            self._cassette.save()

    def close(self) -> None:
        """Call it once the loop is done. Raises `InputError` if the cassette cannot be written."""
        for ticket, reservation in list(self._reservations.items()):
            self._settle(ticket, _LOST if reservation.granted else None)
        try:
            self.save_cassette()
        finally:
            self._ledger.close()


def _over(usd: float, cap: float) -> bool:
    return usd > cap + 1e-12


def _check_room(name: str, cap: float, spent: float, usd: float, remedy: str) -> None:
    if _over(spent + usd, cap):
        raise BudgetExceeded(
            no_room(name, cap, cap - spent, usd),
            remedy=f"{remedy}; replies already paid for are reused.",
        )


def no_room(name: str, cap: float, room: float, usd: float) -> str:
    left = f"${max(0, room):.4f} left, and the next call could cost ${usd:.4f}"
    return f"The budget of ${cap:g} for {name} has {left}."
