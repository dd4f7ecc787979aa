"""One module or package for each library that we record."""
