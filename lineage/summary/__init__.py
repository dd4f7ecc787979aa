"""The file format: MindInsight's records and messages, and our extension inside them."""
