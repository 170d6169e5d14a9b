"""The `ras` command: arguments, messages and exit codes."""
