"""The plans that a model has used most recently."""

from __future__ import annotations

import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

Entry = TypeVar("Entry")


class Cache(Generic[Entry]):
    """Makes one entry at a time, while other threads go on finding theirs."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._entries: OrderedDict[Hashable, Entry] = OrderedDict()
        self.renew_locks()
        _CACHES.add(self)

    def renew_locks(self) -> None:
        self._finding = threading.Lock()
        self._making = threading.Lock()

    def find(self, key: Hashable) -> Entry | None:
        with self._finding:
            entry = self._entries.get(key)
            if entry:
                self._entries.move_to_end(key)
            return entry

    def make(self, key: Hashable, make: Callable[[], Entry]) -> Entry:
        """Evicts only afterwards, so that the new entry can share what the oldest holds."""
        with self._making:
            entry = self.find(key) or make()
            with self._finding:
                self._entries[key] = entry
                if len(self._entries) > self._capacity:
                    self._entries.popitem(last=False)
        return entry


_CACHES: weakref.WeakSet[Cache[Any]] = weakref.WeakSet()


def _unlock_caches() -> None:
    """A forked child lacks the threads that held their locks."""
    for cache in _CACHES:
        cache.renew_locks()


os.register_at_fork(after_in_child=_unlock_caches)
