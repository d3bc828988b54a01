"""The program: command line, configuration, wiring and the playground."""
