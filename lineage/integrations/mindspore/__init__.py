"""MindSpore: the callbacks, its objects as plain values (`describe`), and the patches on it (`hooks`)."""
