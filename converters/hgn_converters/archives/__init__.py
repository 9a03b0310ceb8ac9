"""Listing and reading the files of zips, tars and folders, local or remote, in place."""
