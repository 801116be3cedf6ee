"""How a reader of the site gets the package: from the repository, or else from the site itself."""

import base64
import hashlib
import zipfile
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import yaml

from tfpaper import __version__, locations, markdown
from tfpaper._engine.site.pages import ASSETS
from tfpaper.errors import TfpaperError

WHEEL = f"tfpaper-{__version__}-py3-none-any.whl"


def read_config(book: Path) -> dict[str, Any]:
    """A book's _config.yml. If it gives `repository: url:`, the buttons that use it are on."""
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
    branch = config["repository"].get("branch", "main")
    config["repository"] |= {"url": url, "branch": branch}
    if url.startswith("https://github.com/"):  # the only host that Colab opens
        theme = config.setdefault("sphinx", {}).setdefault("config", {})
        theme.setdefault("html_theme_options", {}).update(
            repository_url=url,
            repository_branch=branch,
            use_repository_button=True,
            launch_buttons={"colab_url": "https://colab.research.google.com"},
        )
    return config


def write_wheel(target: Path) -> None:
    """Pack the running package and its book. An installed package has no sources to build from."""
    book, installed, info = (
        locations.installed_book(),
        distribution("tfpaper"),
        WHEEL.split("-py3")[0],
    )
    own = [*locations.PACKAGE.rglob("*.py"), *locations.PACKAGE.glob("*/*.safetensors")]
    files = {f"tfpaper/{p.relative_to(locations.PACKAGE).as_posix()}": p.read_bytes() for p in own}
    for path in [book / "_config.yml", book / "_toc.yml", *(book / "book").rglob("*")]:
        parts = path.relative_to(book).parts
        if path.is_file() and not any(part.startswith((".", "__")) for part in parts):
            files["/".join(["tfpaper", "_book", *parts])] = path.read_bytes()
    for name in ("METADATA", "WHEEL", "entry_points.txt"):
        files[f"{info}.dist-info/{name}"] = (installed.read_text(name) or "").encode()
    record = [f"{info}.dist-info/RECORD,,"]
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, content in files.items():
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
            record.append(f"{name},sha256={digest.decode()},{len(content)}")
            wheel.writestr(name, content)
        wheel.writestr(f"{info}.dist-info/RECORD", "\n".join(record))


def how_to_install(config: dict[str, Any], stage: Path) -> str:
    """The guide's instruction for Colab, as Markdown."""
    if url := config.get("repository", {}).get("url"):
        line = markdown.block(f"%pip install git+{url}")
        return f"In Colab, run this line first:\n\n{line}"
    (stage / ASSETS).mkdir(exist_ok=True)
    write_wheel(stage / ASSETS / WHEEL)
    return (
        f"For Colab, {{download}}`download the package </{ASSETS}/{WHEEL}>`, upload it beside the "
        f"notebook, and run this line first:\n\n{markdown.block(f'%pip install {WHEEL}')}"
    )
