"""How do runs differ, and which hyperparameters matter?"""
