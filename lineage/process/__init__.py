"""This process among others: ranks, liveness, signals, locks, background threads and forked workers."""
