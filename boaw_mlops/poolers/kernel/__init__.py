"""The compiled search for nearest codewords."""
