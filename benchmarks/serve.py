"""200 uploads from 16 clients to `streetveil serve`, with one worker and a queue of 8.

An answer is right if it is, byte for byte, what the same picture gets from the idle server. A
client that is turned away waits a moment, and goes on to its next picture.
"""

import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil

from benchmarks.common import COMMAND, DATA, peak_kb_of, print_table

UPLOADS, CLIENTS, PAUSE_S = 200, 16, 2


def main():
    paths = [*(DATA / "street").glob("*.jpg"), *sorted((DATA / "panoramas").glob("*.jpg"))[:2]]
    pictures = [path.read_bytes() for path in paths]
    command = [COMMAND, "serve", "--port", "0", "--workers", "1", "--queue", "8"]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        url = f"{server.stdout.readline().split()[-1]}/blur/"

        def upload(at):
            files = {"picture": pictures[at % len(pictures)]}
            return httpx.post(url, files=files, timeout=None, trust_env=False)

        def outcome(at):
            reply = upload(at)
            if reply.status_code == 200:
                return "right" if reply.content == right[at % len(right)] else "wrong"
            time.sleep(PAUSE_S)
            return f"status {reply.status_code}"

        def peak_mb():
            return f"{sum(map(peak_kb_of, (server, *server.children(recursive=True)))) / 1024:.0f}"

        try:
            right = [upload(at).raise_for_status().content for at in range(len(pictures))]
            idle_mb = peak_mb()
            with ThreadPoolExecutor(CLIENTS) as clients:
                outcomes = Counter(clients.map(outcome, range(UPLOADS)))
            memory = [["Peak MB, one at a time", idle_mb], ["Peak MB, under load", peak_mb()]]
        finally:
            server.terminate()
    print_table(["Answer", "Uploads"], [*outcomes.most_common(), *memory])


if __name__ == "__main__":
    main()
