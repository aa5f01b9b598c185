"""Argument parsing, one module a command."""
