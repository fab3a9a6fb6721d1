import subprocess
import sys

SCRIPT = """
import os, signal, threading, time
import numpy as np
import warpkiln as wk

kernel = wk.Module('''__global__ void k(volatile int* flags) {
  __shared__ int s;
  s = flags[0] = 1;
  while (!flags[1]) {}
  flags[2] = s;
}''').kernel("k")

def launch(flags):
    with wk.simulate("sm_90a", max_steps=10**15):
        kernel.launch(flags, grid=1, block=1)

flags = np.zeros(3, np.int32)
thread = threading.Thread(target=launch, args=(flags,), daemon=True)
thread.start()
while not flags[0]:
    time.sleep(0.01)
if not (child := os.fork()):
    signal.alarm(20)
    launch(own := np.int32([0, 1, 0]))
    print("child", own[2], flush=True)
    signal.raise_signal(signal.SIGFPE)  # The launch's handlers must be gone.
    os._exit(0)
status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
flags[1] = 1
thread.join()
print("parent", flags[2], status == -signal.SIGFPE)
"""


def test_a_child_that_is_forked_during_a_launch_can_launch_the_same_kernel():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, timeout=120, check=False)
    assert done.stdout.split() == ["child", "1", "parent", "1", "True"], done.stderr
