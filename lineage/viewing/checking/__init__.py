"""What MindInsight 2.3.1 would make of a folder, worked out without it. The tests compare the two."""
