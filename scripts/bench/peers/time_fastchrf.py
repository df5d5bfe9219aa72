"""Time fastchrf on a JSON file of candidate lists. Run with the peers' interpreter."""

import json
import sys
import time
from pathlib import Path

from fastchrf import pairwise_chrf

if __name__ == "__main__":
    groups = json.loads(Path(sys.argv[1]).read_bytes())
    start = time.perf_counter()
    scores = pairwise_chrf(groups, groups)
    print(json.dumps({"seconds": time.perf_counter() - start, "first": scores[0]}))
