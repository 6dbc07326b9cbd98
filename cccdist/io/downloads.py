"""Files that are downloaded once and kept."""

import os
from pathlib import Path

from cccdist.errors import InputError

GITHUB = "https://raw.githubusercontent.com"


def cache_folder() -> Path:
    from platformdirs import user_cache_dir

    return Path(os.environ.get("CCCDIST_CACHE") or user_cache_dir("cccdist")).expanduser()


def download(github_path: str, sha256: str | None, cached_as: str, remedy: str) -> Path:
    """A file of a GitHub repository, as OWNER/REPOSITORY/REVISION/PATH. CCCDIST_MIRROR replaces the host."""
    import pooch

    host, target = os.environ.get("CCCDIST_MIRROR", GITHUB).rstrip("/"), cache_folder() / cached_as
    logger = pooch.get_logger()
    level = logger.level
    logger.setLevel("WARNING")  # pooch would print the mirror's address, which may hold a password.
    try:
        known_hash = sha256 and f"sha256:{sha256}"
        return Path(pooch.retrieve(f"{host}/{github_path}", known_hash, fname=target.name, path=target.parent))
    except (OSError, ValueError) as error:
        cause = "its SHA-256 hash is not the pinned one" if "SHA256" in str(error) else type(error).__name__
        raise InputError(f"cannot download {GITHUB}/{github_path} ({cause}). {remedy}") from error
    finally:
        logger.setLevel(level)
