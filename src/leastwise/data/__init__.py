"""From whatever the user passes as data to chunks of typed columns."""
