"""The cache of `informlet.testing`, with what each key of a reconciler last read of it."""

import json
from collections.abc import Callable
from typing import TypeVar

from ._host import Event, HostError, Object
from ._test_query import query_of

T = TypeVar("T")
Reader = tuple[str, str]
"""A watch and a key."""


def key_of(object: Object) -> str:
    metadata = object["metadata"]
    return "/".join(filter(None, [metadata.get("namespace"), metadata["name"]]))


class Cache:
    def __init__(self, watches: list[Object]) -> None:
        self.objects: dict[str, dict[str, str]] = {watch["name"]: {} for watch in watches}
        """The JSON of each key of each watch."""
        self._watches = watches
        # Each read has its watch, and a function that says whether its answer has changed.
        self._reads: dict[Reader, list[tuple[str, Callable[[], bool]]]] = {}
        self._reader: Reader | None = None

    def objects_of(self, watch: str) -> dict[str, str]:
        if watch not in self.objects:
            raise HostError("invalid", f"the pipeline has no watch named {watch}")
        return self.objects[watch]

    def check_absent(self, object: Object) -> None:
        kind, key = object.get("kind"), key_of(object)
        if any(it["kind"] == kind and key in self.objects[it["name"]] for it in self._watches):
            raise HostError("exists", f"{kind} {key} exists")

    def get(self, watch: str, key: str) -> str | None:
        return self._read(watch, lambda: self.objects_of(watch).get(key))

    def find(self, watch: str, options: Object) -> dict[str, str]:
        matches = query_of(options)

        def ask() -> dict[str, str]:
            entries = sorted(self.objects_of(watch).items())
            return {key: text for key, text in entries if matches(json.loads(text))}

        return self._read(watch, ask)

    def _read(self, watch: str, ask: Callable[[], T]) -> T:
        answer = ask()
        if self._reader is not None:
            self._reads[self._reader].append((watch, lambda: ask() != answer))
        return answer

    def track_reads_of(self, event: Event) -> None:
        """Forgets what the event's key has read, and notes its next reads unless it is deleted."""
        self._reads[event.watch, event.key] = []
        if event.change != "deleted":
            self._reader = (event.watch, event.key)

    def stop_tracking(self) -> None:
        self._reader = None

    def outdated_readers(self, watch: str) -> list[Reader]:
        """The keys that would now get another answer from that watch."""
        return sorted(
            reader
            for reader, reads in self._reads.items()
            if any(read_in == watch and has_changed() for read_in, has_changed in reads)
        )
