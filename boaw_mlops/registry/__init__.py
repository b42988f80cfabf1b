"""Model versions: their check, publication, promotion and logged evaluations."""
