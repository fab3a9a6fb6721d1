"""Records the GPU's answers."""

import sys

from . import answers, recording

if __name__ == "__main__":
    results, failures = recording.run_all()
    if failures:
        sys.exit("\n".join(failures))
    answers.write(results)
    print(f"Recorded {sum(map(len, results.values()))} results in {answers.FOLDER}")
