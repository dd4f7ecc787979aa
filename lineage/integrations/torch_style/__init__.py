"""Modules, optimizers and loops in the style of torch, as mindnlp has them."""
