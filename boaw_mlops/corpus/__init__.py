"""Corpora: reading them as users have them, decoding their audio, auditing and splitting them."""
