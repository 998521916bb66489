"""This package turns whatever the user passes as data into chunks of typed columns."""
