"""Names the installed versions of packages, in whichever environment runs it."""

from importlib.metadata import distributions


def versions(*names: str) -> str:
    found = (package for name in names for package in distributions(name=name))
    return ", ".join(f"{package.name} {package.version}" for package in found)
