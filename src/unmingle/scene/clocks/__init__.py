"""Finds how one recorder's clock runs against another's, from the sound that they share."""
