"""The steps of a conversion, which are the same for every source format."""
