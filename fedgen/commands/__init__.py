"""Private. One module a subcommand, with `HELP`, `configure(parser)` and `execute(args)`."""
