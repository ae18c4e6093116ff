"""The arguments and the result line of the peer scripts, which run in their own environments."""

import argparse
import json
import math
from pathlib import Path


def _load(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]


def arguments():
    parser = argparse.ArgumentParser()
    parser.add_argument("cases", type=_load)
    parser.add_argument("url")
    parser.add_argument("concurrency", type=int)
    parser.add_argument("metrics", choices=["faithfulness", "rag5"])
    return parser.parse_args()


def report(scores):
    """Say how many scores there are, so that a peer that failed is not timed as if it had not."""
    print("\nSCORED", sum(score is not None and not math.isnan(score) for score in scores))
