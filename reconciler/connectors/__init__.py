"""One folder for each kind of database, and what they share."""
