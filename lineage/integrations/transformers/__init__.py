"""Trainers in the style of transformers: those of mindnlp, mindone and MindFormers."""
