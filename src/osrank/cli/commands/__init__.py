"""One module for each command, each with a `main(argv)` that returns the exit status."""
