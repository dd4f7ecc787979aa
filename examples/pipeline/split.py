"""Splits the clean rows into a training set and a test set."""

import argparse

import numpy as np

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--test-rows", type=int, default=20)
args = parser.parse_args()

rows = np.random.default_rng(0).permutation(np.loadtxt("clean.csv", delimiter=",", dtype=np.float32))
np.save("test.npy", rows[: args.test_rows])
np.save("train.npy", rows[args.test_rows :])
