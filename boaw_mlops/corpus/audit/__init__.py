"""What can make a corpus unusable, or its score misleading."""
