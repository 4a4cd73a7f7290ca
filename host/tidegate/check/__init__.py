"""How far a device's results are from the float model's, on the user's own data."""
