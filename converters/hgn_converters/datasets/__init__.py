"""One module for each of the comparison datasets."""
