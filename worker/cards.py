"""A machine's cards: proving each, dealing them out to pool processes, and setting aside one that keeps failing."""

import logging
import mmap
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from warpmill.compiler.cards import CardError
from warpmill.compiler.devices import prove_card
from warpmill.errors import WarpmillError
from warpmill.system.settings import Settings

log = logging.getLogger(__name__)

# A card is set aside when it has cost this many chunks in a row.
FAILURES_IN_A_ROW = 3
# Between tries of a card that is set aside. The pause doubles, and starts anew once every card has done a chunk.
_FIRST_PAUSE, _LONGEST_PAUSE = 5.0, 300.0


class Cards:
    """The cards of a pool, by their CUDA index. Processes that are forked later share what is known about them."""

    def __init__(self, settings: Settings, gpus: Sequence[int]) -> None:
        self._settings, self._gpus = settings, list(gpus)
        # A byte for each card. Two processes may count one failure between them, which only delays the verdict.
        self._failures = mmap.mmap(-1, max(gpus, default=0) + 1)

    @property
    def set_aside(self) -> list[int]:
        return [gpu for gpu in self._gpus if self._failures[gpu] >= FAILURES_IN_A_ROW]

    @property
    def all_set_aside(self) -> bool:
        return bool(self._gpus) and self.set_aside == self._gpus

    @property
    def have_failed_lately(self) -> bool:
        return any(self._failures[gpu] for gpu in self._gpus)

    def card_for(self, place: int) -> int | None:
        """Deal a card to the process in this place of the pool. It is one that is set aside only if all are."""
        aside = self.set_aside
        usable = [gpu for gpu in self._gpus if gpu not in aside] or self._gpus
        return usable[place % len(usable)] if usable else None

    @contextmanager
    def counting_failures(self, gpu: int | None) -> Iterator[None]:
        """Note whether the work in a `with` block succeeds on the card, or fails because of it."""
        if gpu is None:
            yield
            return
        try:
            yield
        except CardError:
            self._failures[gpu] = min(FAILURES_IN_A_ROW, self._failures[gpu] + 1)
            raise
        self._failures[gpu] = 0

    def prove_all(self) -> list[CardError]:
        """Take the canary through every card, and set aside those that fail. Raise an error if all do."""
        with ThreadPoolExecutor() as threads:
            errors = dict(zip(self._gpus, threads.map(self._why_failing, self._gpus), strict=True))
        for gpu, error in errors.items():
            self._failures[gpu] = FAILURES_IN_A_ROW if error else 0
        failed = [error for error in errors.values() if error]
        if self.all_set_aside:
            raise CardError("\n".join(map(str, failed)))
        return failed

    def try_again(self) -> list[int]:
        """Bring back and return the cards that now pass. One more failure before a success sets such a card aside."""
        mended = [gpu for gpu in self.set_aside if self._why_failing(gpu) is None]
        for gpu in mended:
            self._failures[gpu] = min(self._failures[gpu], FAILURES_IN_A_ROW - 1)
        return mended

    def _why_failing(self, gpu: int) -> CardError | None:
        try:
            prove_card(self._settings, gpu)
        except CardError as error:
            return error
        return None


class CardKeeper(threading.Thread):
    """A worker's thread that tries cards again. It calls `take_work` when none is left, and when one is back."""

    def __init__(self, cards: Cards, take_work: Callable[[bool], None]) -> None:
        super().__init__(name="cards", daemon=True)
        self._cards, self._take_work, self._over = cards, take_work, threading.Event()

    def run(self) -> None:
        known, was_idle, pause, waited = self._cards.set_aside, False, _FIRST_PAUSE, 0.0
        while not self._over.wait(1.0):
            aside, is_idle = self._cards.set_aside, self._cards.all_set_aside
            for gpu in set(aside) - set(known):
                log.error("GPU %d keeps failing, and is set aside until a sound kernel passes on it", gpu)
            if is_idle != was_idle:
                self._take_work(not is_idle)
            known, was_idle, waited = aside, is_idle, waited + 1.0 if aside else 0.0
            if waited >= pause:
                self._try_again()
                pause, waited = min(2 * pause, _LONGEST_PAUSE), 0.0
            elif not self._cards.have_failed_lately:
                pause = _FIRST_PAUSE

    def _try_again(self) -> None:
        try:
            for gpu in self._cards.try_again():
                log.info("GPU %d works again", gpu)
        except WarpmillError as error:
            log.warning("the cards that are set aside could not be tried: %s", error)

    def stop(self) -> None:
        self._over.set()
