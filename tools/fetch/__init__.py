"""apunn-fetch: downloads and converts the models of the catalogue, with the standard library."""
