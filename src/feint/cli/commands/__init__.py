"""One module per subcommand, named after it, whose `run` is the command."""
