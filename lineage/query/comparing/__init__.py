"""The parts of `diff`: what is compared, and what counts as the same."""
