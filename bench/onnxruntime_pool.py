"""Prints the runs a second that ONNX Runtime does, unbatched, with no server.

usage: onnxruntime_pool.py MODEL REQUESTS CALLERS THREADS SECONDS

REQUESTS is a pickled list of inputs, which CALLERS take in turn. They share one
session, which has THREADS.
"""

import itertools
import pickle
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnxruntime


def main() -> None:
    model, path, callers, threads, seconds = sys.argv[1:]
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(threads)
    session = onnxruntime.InferenceSession(model, options)
    requests = pickle.loads(Path(path).read_bytes())
    for inputs in requests:
        session.run(None, inputs)

    turns = itertools.cycle(requests)
    start = time.perf_counter()

    def call(_: int) -> int:
        runs = 0
        while time.perf_counter() < start + float(seconds):
            session.run(None, next(turns))
            runs += 1
        return runs

    with ThreadPoolExecutor(int(callers)) as pool:
        runs = sum(pool.map(call, range(int(callers))))
    print(runs / (time.perf_counter() - start))


if __name__ == "__main__":
    main()
