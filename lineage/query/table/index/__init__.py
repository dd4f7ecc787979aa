"""A cache of every run as a row, so that a query over 100,000 runs costs little more than listing them."""
