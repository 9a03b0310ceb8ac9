"""The files of a store, as docs/format.md specifies them."""
