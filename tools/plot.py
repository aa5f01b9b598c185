"""The same as `ppseg-repro plot`."""

from ppseg_repro.cli.main import run_command

if __name__ == "__main__":
    raise SystemExit(run_command("plot"))
