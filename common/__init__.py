"""How people write down their data. Recordings and tables of predictions are held to the same rules."""
