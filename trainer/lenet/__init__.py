"""LeNet5, which sorts 28 by 28 grey images into ten classes."""
