"""Threads over a stream, in bounded memory. Kernels release the GIL, so plain threads use every core."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar

Item = TypeVar("Item")


def ahead(items: Generator[Item], depth: int = 4) -> Generator[Item]:
    """The same items, made by another thread up to `depth` before they are wanted."""
    with closing(items), ThreadPoolExecutor(1) as thread:
        coming = deque(thread.submit(next, items, None) for _ in range(depth))
        while (item := coming.popleft().result()) is not None:
            coming.append(thread.submit(next, items, None))
            yield item


def consume(items: Iterator[Item], work: Callable[[Item], None], threads: int) -> None:
    """Call `work` on every item, in no order. The first failure, or an interrupt, stops all threads."""
    turn, stop = threading.Lock(), threading.Event()

    def run() -> None:
        try:
            while not stop.is_set():
                with turn:
                    item = next(items, None)
                if item is None:
                    return
                work(item)
        except BaseException:
            stop.set()
            raise

    with ThreadPoolExecutor(threads) as pool:
        try:
            for worker in [pool.submit(run) for _ in range(threads)]:
                worker.result()
        finally:
            stop.set()
