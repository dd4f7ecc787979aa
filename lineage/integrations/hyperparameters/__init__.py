"""Finding the hyperparameters that an unedited script was given."""
