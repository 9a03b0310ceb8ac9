"""The way back: a store from what `hgn export` or `hgn publish` wrote."""
