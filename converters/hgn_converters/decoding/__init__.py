"""Checked decoding of the file types that several datasets use."""
