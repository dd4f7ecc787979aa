"""Speed and memory, as ratios beside a peer in one run. `make bench` runs them all."""
