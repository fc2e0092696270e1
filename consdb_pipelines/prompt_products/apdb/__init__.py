"""Reading and deleting replica chunks, on either back end."""
