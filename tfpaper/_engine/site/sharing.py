"""How a reader of the site gets the package: from the repository, or else from the site itself."""

import shlex
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import yaml

from tfpaper import __version__, locations, markdown
from tfpaper._engine.site.pages import ASSETS
from tfpaper.errors import TfpaperError

WHEEL = f"tfpaper-{__version__}-py3-none-any.whl"


def read_config(book: Path) -> dict[str, Any]:
    """A book's _config.yml. It has a `repository` only if that has a `url`."""
    try:
        config = dict(yaml.safe_load((book / "_config.yml").read_bytes()))
        url = (config.get("repository") or {}).get("url") or ""
        url = url.strip().rstrip("/").removesuffix(".git")
    except (yaml.YAMLError, TypeError, ValueError, AttributeError) as error:
        raise TfpaperError(f"cannot read {book / '_config.yml'}: {error}") from error
    if not url:
        return {name: value for name, value in config.items() if name != "repository"}
    if not url.startswith("https://") or url.count("/") < 4 or len(url.split()) > 1:
        raise TfpaperError("in _config.yml, the repository's url must be https://HOST/OWNER/NAME")
    given = config["repository"]
    folder = str(given.get("path_to_book") or "").strip("/")
    branch = str(given.get("branch") or "main")
    return config | {"repository": given | {"url": url, "branch": branch, "path_to_book": folder}}


def holds_the_package(book: Path) -> bool:
    """Whether a book is a checkout, from which pip can install, and not a copy of its chapters."""
    return (book / "pyproject.toml").is_file() and (book / "tfpaper").is_dir()


def write_wheel(target: Path, *, records: bool = True) -> None:
    """Pack the running package and its book. An installed package has no sources to build from."""
    from wheel.wheelfile import WheelFile

    book, installed = locations.installed_book(), distribution("tfpaper")
    with WheelFile(target, "w") as wheel:
        for path in [*locations.PACKAGE.rglob("*.py"), *locations.PACKAGE.glob("*/*.safetensors")]:
            if not path.is_relative_to(book / "book"):
                wheel.write(str(path), path.relative_to(locations.PACKAGE.parent).as_posix())
        for path in [book / "_config.yml", book / "_toc.yml", *(book / "book").rglob("*")]:
            parts = path.relative_to(book).parts
            hidden = any(part.startswith((".", "__")) for part in parts)
            if path.is_file() and not hidden and (records or "records" not in parts):
                wheel.write(str(path), "/".join(["tfpaper", "_book", *parts]))
        for name in ("METADATA", "WHEEL", "entry_points.txt"):
            wheel.writestr(f"{wheel.dist_info_path}/{name}", installed.read_text(name) or "")


def how_to_install(config: dict[str, Any], book: Path, stage: Path) -> str:
    """The guide's instruction for a notebook that was downloaded and is in Colab, as Markdown."""
    if (hosted := config.get("repository")) and holds_the_package(book):
        folder = f"#subdirectory={hosted['path_to_book']}" if hosted["path_to_book"] else ""
        address = shlex.quote(f"git+{hosted['url']}@{hosted['branch']}{folder}")
        return f"In Colab, run this line first:\n\n{markdown.block(f'%pip install {address}')}"
    (stage / ASSETS).mkdir(exist_ok=True)
    write_wheel(stage / ASSETS / WHEEL)
    return (
        f"For Colab, {{download}}`download the package </{ASSETS}/{WHEEL}>`, upload it beside the "
        f"notebook, and run this line first:\n\n{markdown.block(f'%pip install {WHEEL}')}"
    )
