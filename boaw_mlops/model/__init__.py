"""The trained model: prediction from audio, and its stored form."""
