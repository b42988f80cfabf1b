"""What can make a corpus unusable, and which of its rows repeat others."""
