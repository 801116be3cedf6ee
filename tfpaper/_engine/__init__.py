"""Private: the command line, the commands, the site, and their helpers. Any of it may change."""
