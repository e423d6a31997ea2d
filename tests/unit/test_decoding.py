import subprocess
import sys

FIRST_REPORTS = """
import concurrent.futures, sys, threading
from osc_virtcheck.probe import visit

def decode():
    together.wait()
    for _ in range(200):
        try:
            visit._decode('{"config": {"type": "nova-config", "files": []}}')
        except visit.Unreadable:
            pass

sys.setswitchinterval(1e-6)
together = threading.Barrier(8)
with concurrent.futures.ThreadPoolExecutor(8) as pool:
    for future in [pool.submit(decode) for _ in range(8)]:
        future.result()
"""


def test_threads_decode_their_first_reports_at_once():
    """Without a lock, this crashed Python in most runs on msgspec 0.18.6."""
    done = subprocess.run([sys.executable, '-c', FIRST_REPORTS])
    assert done.returncode == 0
