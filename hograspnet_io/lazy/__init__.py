"""A view as lazy xarray and Dask collections. Each module imports only the libraries it needs."""
