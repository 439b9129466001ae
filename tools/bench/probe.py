"""`python probe.py HOST:PORT` asks /healthz every 10 ms, and prints the seconds that each answer took.

It is a process of its own, so that the benchmark's work is not taken for the service's. It starts before the service
listens, counts from its first connection, and runs until it is killed.
"""

import contextlib
import http.client
import sys
import time

_EVERY_SECONDS = 0.01


def main(address: str) -> None:
    connection = http.client.HTTPConnection(address)
    while connection.sock is None:
        time.sleep(_EVERY_SECONDS)
        with contextlib.suppress(ConnectionRefusedError):
            connection.connect()
    while True:
        started = time.perf_counter()
        connection.request("GET", "/healthz")
        connection.getresponse().read()
        print(time.perf_counter() - started, flush=True)
        time.sleep(_EVERY_SECONDS)


if __name__ == "__main__":
    main(sys.argv[1])
