"""From utterance vectors to scores. Arrays only: no audio, files or tracking."""
