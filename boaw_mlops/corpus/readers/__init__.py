"""Each kind of source as the same plain table, and that table as utterances."""
