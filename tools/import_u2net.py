"""The same as `ppseg-repro import_u2net`."""

from ppseg_repro.cli.main import run_command

if __name__ == "__main__":
    raise SystemExit(run_command("import_u2net"))
