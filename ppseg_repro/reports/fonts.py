"""Finds a font that has the letters of users' names, which may be in any script."""

from functools import cache
from typing import Any, NamedTuple

from PIL import ImageFont


class Lettering(NamedTuple):
    """A line of text, and the font file that can draw it. None stands for any."""

    text: str
    font: str | None

    def pillow_font(self, size: int) -> Any:
        """The font, for `ImageDraw`."""
        return ImageFont.truetype(self.font, size) if self.font else ImageFont.load_default(size)


def lettering(text: str) -> Lettering:
    """Letters that no installed font has are spelled as their code, so that names stay apart."""
    text = " ".join(text.split())
    letters = frozenset(ord(letter) for letter in text if not letter.isascii())
    if not letters:
        return Lettering(text, None)
    font = _best_font(letters)
    shown = (each if ord(each) in _letters_of(font) else f"[U+{ord(each):04X}]" for each in text)
    return Lettering("".join(shown), font)


@cache
def _best_font(letters: frozenset[int]) -> str:
    wanted = letters | {ord("a")}
    complete = (font for font in _fonts() if wanted <= _letters_of(font))
    return next(complete, None) or max(_fonts(), key=lambda font: len(wanted & _letters_of(font)))


@cache
def _fonts() -> list[str]:
    """Asked afresh: Matplotlib's own list lacks fonts that were installed after it was made."""
    from matplotlib import font_manager

    installed = sorted(font_manager.findSystemFonts(), key=lambda font: ("Bold" in font, font))
    usable = [
        font for font in installed if "LastResort" not in font
    ]  # It draws every letter as a box.
    return [font_manager.findfont("DejaVu Sans"), *usable]


@cache
def _letters_of(font: str) -> frozenset[int]:
    from matplotlib.ft2font import FT2Font

    try:
        return frozenset(FT2Font(font).get_charmap())
    except (OSError, RuntimeError):
        return frozenset()
