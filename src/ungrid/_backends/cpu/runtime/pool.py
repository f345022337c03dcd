"""The helper threads. They are native, and never run Python.

Threads and locks are CPython's own, called by address: those are portable, and need no GIL. A
helper has a seat for life, and a caller has one while it has helpers. A caller offers its call to
idle helpers, and at its end withdraws the offers not yet taken. So it never waits for one to come.
"""

import contextlib
import ctypes
import os
import threading
from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

from ungrid._base import float_mode

from ...compiler.calls import (
    address_of,
    at,
    atomic_read,
    atomic_replace,
    atomic_update,
    call,
    call_for_int,
    stack,
)
from ...compiler.trace import Buffer, Number, Value, Variable, loop, repeat_while, when
from .threads import MOST_THREADS
from .words import length, read

# A seat's state is one of these, or the address of a call on offer: one more, once it is taken.
VACANT, IDLE, RESERVED = range(3)
FOREVER = -1
# Callers past this many at once work alone.
_MOST_CALLERS = 128
# Two cache lines.
_SEAT_WORDS = 16


class Seat(IntEnum):
    STATE = 0
    AWAITED = 1  # while its thread sleeps, the address of the word that it waits for
    LOCK = 2  # held, but for the moment of waking
    NUMBER = 3  # within its call
    SYSTEM = 4


class System(NamedTuple):
    """Addresses, of C functions but for the last three."""

    start_thread: Number
    thread_identity: Number
    allocate_lock: Number
    acquire: Number
    release: Number
    take_gil: Number
    drop_gil: Number
    check_signals: Number
    fetch_error: Number
    allocate: Number
    free: Number
    clock: Number
    give_way: Number
    advise: Number  # on the use of some pages
    save_mode: Number
    restore_mode: Number
    reset_mode: Number
    reset_first: Number  # its two arguments
    reset_second: Number
    main_thread: Number  # its identity
    error: Number  # three words: what a signal's handler has raised
    seats: Number

    @staticmethod
    def at(address: Value) -> "System":
        return read(System, at(address))

    def now(self) -> Value:
        """Nanoseconds. Python 3.13's clock writes them and gives 0; the older one gives them."""
        written = stack(1)
        written[0] = 0
        return call(self.clock, written) + written[0]

    def enter_default_mode(self) -> None:
        call(self.reset_mode, self.reset_first, self.reset_second)

    def spin(self, is_pending: Callable[[], Value], time: Value) -> None:
        """On a busy machine, the thread that is awaited may need this very core."""
        end = self.now() + time
        for _ in repeat_while(lambda: is_pending() & (self.now() < end)):
            call(self.give_way)

    def sleep(
        self, seat: Buffer, word: Buffer, is_pending: Callable[[], Value], microseconds: int
    ) -> None:
        """Until `wake`, or for that long. Whoever clears AWAITED releases the lock, once."""
        atomic_update("xchg", seat, Seat.AWAITED, word)
        woken = Variable(0)
        with when(is_pending()):
            woken.value = call_for_int(self.acquire, seat[Seat.LOCK], microseconds, 0)
        with when(woken.value == 0), when(atomic_update("xchg", seat, Seat.AWAITED, 0) == 0):
            call(self.acquire, seat[Seat.LOCK], FOREVER, 0)

    def wake(self, seat: Buffer) -> None:
        """It is harmless to wake a thread for nothing."""
        with when(atomic_update("xchg", seat, Seat.AWAITED, 0) != 0):
            call(self.release, seat[Seat.LOCK])

    def recruit(self, members: Buffer, wanted: Value, serve: Value, address: Value) -> Value:
        """Reserve up to `wanted` seats, the caller's first, and say how many. `address` is ours."""
        size, seats = Variable(0), at(self.seats)

        def enrol(seat: Buffer) -> None:
            seat[Seat.NUMBER], members[size.value] = size.value, address_of(seat)
            size.value += 1

        number = Variable(0)
        for _ in repeat_while(lambda: (size.value == 0) & (number.value < _MOST_CALLERS)):
            seat = seats.after(number.value * _SEAT_WORDS)
            with when(self._occupy(seat)):
                enrol(seat)
            number.value += 1

        number.value, end = _MOST_CALLERS, Variable(_MOST_CALLERS + MOST_THREADS * size.value)
        for _ in repeat_while(lambda: (size.value < wanted) & (number.value < end.value)):
            seat = seats.after(number.value * _SEAT_WORDS)
            with when(atomic_replace(seat, Seat.STATE, IDLE, RESERVED)):
                enrol(seat)
            with when(self._occupy(seat)):
                seat[Seat.SYSTEM] = address
                failed = call_for_int(self.start_thread, serve, seat) == -1
                with when(~failed):
                    enrol(seat)
                with when(failed):
                    atomic_update("xchg", seat, Seat.STATE, VACANT)
                    end.value = 0
            number.value += 1
        return size.value

    def wake_next(self, members: Buffer, size: Value, number: Number) -> None:
        """Each member wakes two more, so that all are up after a few rounds."""
        for later in loop(2 * number + 1, 2 * number + 3):
            with when(later < size):
                self.wake(at(members[later]))

    def _occupy(self, seat: Buffer) -> Value:
        """Whether the seat was vacant, and is now reserved and has its lock."""
        taken = Variable(0)
        is_vacant = atomic_read(seat, Seat.STATE) == VACANT
        with when(is_vacant), when(atomic_replace(seat, Seat.STATE, VACANT, RESERVED)):
            with when(seat[Seat.LOCK] == 0):
                seat[Seat.LOCK] = lock = call(self.allocate_lock)
                with when(lock != 0):
                    call(self.acquire, lock, 0, 0)
            taken.value = seat[Seat.LOCK] != 0
        return taken.value != 0


def system_address() -> int:
    return ctypes.addressof(_system)


def take_error() -> BaseException:
    """What a signal's handler raised, when it stopped a program."""
    parts, _error[:] = _error[:], [0, 0, 0]
    try:
        ctypes.pythonapi.PyErr_Restore(*map(ctypes.c_void_p, parts))
    except BaseException as error:
        return error
    return KeyboardInterrupt()


def _lasting(size: int) -> Any:
    """Zeroed words that outlive the interpreter, as the helpers do."""
    words = (ctypes.c_int64 * size)()
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(words))
    return words


def _describe(main_thread: int | None) -> System:
    python = ctypes.pythonapi
    pointers = (
        python.PyThread_start_new_thread,
        python.PyThread_get_thread_ident,
        python.PyThread_allocate_lock,
        python.PyThread_acquire_lock_timed,
        python.PyThread_release_lock,
        python.PyGILState_Ensure,
        python.PyGILState_Release,
        python.PyErr_CheckSignals,
        python.PyErr_Fetch,
        python.PyMem_RawMalloc,
        python.PyMem_RawFree,
        getattr(python, "PyTime_PerfCounterRaw", None) or python._PyTime_GetPerfCounter,
        getattr(python, "sched_yield", python.PyThread_get_thread_ident),  # Windows only spins
        getattr(python, "madvise", python.PyThread_get_thread_ident),  # and keeps its pages
        *float_mode.C_CALLS,
    )
    addresses = [ctypes.cast(pointer, ctypes.c_void_p).value or 0 for pointer in pointers]
    return System._make([*addresses, main_thread, *map(ctypes.addressof, (_error, _seats))])


def _start_afresh() -> None:
    """A forked child has the seats but not their threads."""
    ctypes.memset(_seats, 0, ctypes.sizeof(_seats))
    _system[System._fields.index("main_thread")] = threading.get_ident()


_seats, _error = _lasting((_MOST_CALLERS + MOST_THREADS) * _SEAT_WORDS), _lasting(3)
_system = _lasting(length(System))
_system[:] = _describe(threading.main_thread().ident)
with contextlib.suppress(AttributeError):  # Windows has no fork
    os.register_at_fork(after_in_child=_start_afresh)
