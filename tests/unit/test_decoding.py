import subprocess
import sys

FIRST_REPORTS = """
import sys, threading
from osc_virtcheck.probe import visit

def decode():
    together.wait()
    for _ in range(200):
        try:
            visit._decode('{"machine": {}, "config": {"type": "nova-config"}}')
        except visit.Unreadable:
            pass

sys.setswitchinterval(1e-6)
together = threading.Barrier(8)
for _ in range(8):
    threading.Thread(target=decode).start()
"""


def test_threads_decode_their_first_reports_at_once():
    """Without a lock, one run in four crashes Python on msgspec 0.18.6."""
    done = subprocess.run(
        [sys.executable, '-c', FIRST_REPORTS], capture_output=True
    )
    assert (done.returncode, done.stderr) == (0, b'')
