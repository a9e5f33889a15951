"""The rules for SQLite and MySQL, which get the commonest functions and operators, and refuse the rest."""
