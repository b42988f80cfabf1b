"""Pieces, level and degradations of 16 kHz mono samples. Arrays in, arrays out."""
