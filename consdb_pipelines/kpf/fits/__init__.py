"""Reading a few cards and columns out of large FITS files."""
