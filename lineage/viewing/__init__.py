"""Looking at runs: the MindInsight launcher, and the HTML report."""
