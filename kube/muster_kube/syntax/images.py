"""Container image references, and finding one by a part of it."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache

_PATTERN = re.compile(r"[A-Za-z0-9][\w.:/@+-]{0,511}", re.ASCII)


@dataclass(frozen=True)
class Image:
    path: tuple[str, ...]
    tag: str
    digest: str

    @cached_property
    def terms(self) -> tuple[str, ...]:
        """What a search may know it by, the most telling last."""
        name = self.path[-1]
        return name, *([f"{name}:{self.tag}"] if self.tag else ()), *filter(None, [self.digest])

    def finds(self, image: "Image") -> bool:
        """`web` finds `registry.example/shop/web:2`, but neither `webapp` nor `web/proxy`."""
        named = self.path == ("",) or image.path[-len(self.path) :] == self.path
        return named and self.tag in ("", image.tag) and self.digest in ("", image.digest)


@lru_cache(maxsize=4096)
def parse_image(reference: str) -> Image:
    """With what a container runtime assumes where a part is left out."""
    image = _split(reference)
    first, *rest = image.path
    path = image.path
    if not (rest and ("." in first or ":" in first or first == "localhost")):
        path = ("docker.io", *path)
    if len(path) == 2 and path[0] == "docker.io":
        path = (path[0], "library", path[1])
    return Image(path, image.tag or ("" if image.digest else "latest"), image.digest)


def parse_pattern(text: str) -> Image:
    """The end of an image's path, with or without a tag or digest; or a digest alone."""
    if not _PATTERN.fullmatch(text) or "" in _split(text).path:
        raise ValueError(
            f"{text[:64]!r} is not an image, such as nginx, shop/web:2.4 or sha256:..."
        )
    if text.startswith("sha256:"):
        return Image(("",), "", text)
    pattern = _split(text)
    if pattern.path[0] == "docker.io":
        return Image(parse_image(text).path, pattern.tag, pattern.digest)
    return pattern


def _split(reference: str) -> Image:
    rest, _, digest = reference.partition("@")
    *folders, last = rest.split("/")
    name, _, tag = last.partition(":")
    return Image((*folders, name), tag, digest)
