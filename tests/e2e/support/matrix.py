# SPDX-License-Identifier: MIT
"""The versions of PHP that tests run on: Debian's, or those that `make test-matrix` names."""
import os
from pathlib import Path

import pytest

from .php import DEBIAN_PHP, Php

MATRIX = Path(os.environ.get("FLASHLAMP_MATRIX", "/var/cache/flashlamp-matrix"))
DEBIAN_HEADERS = Path("/usr/include/php/20220829")


def present(path):
    return path if path.exists() else None


def fetched(name):
    """As scripts/fetch-php leaves it."""
    version, folder = tuple(map(int, name.split("."))), MATRIX / name
    if version == DEBIAN_PHP.version:
        return DEBIAN_PHP
    if not (folder / "complete").exists():
        raise pytest.UsageError(f"PHP {name} is not in {MATRIX}: run scripts/fetch-php {name}")
    opcache = present(folder / "opcache.so")
    return Php(version, folder / "bin/php", present(folder / "bin/php-fpm"), present(folder / "bin/php-cgi"),
               extension_dir=opcache and opcache.resolve().parent)


PHPS = [fetched(name) for name in os.environ.get("FLASHLAMP_PHP_VERSIONS", "8.2").split()]


def headers_of(php):
    return DEBIAN_HEADERS if php == DEBIAN_PHP else present(php.cli.parents[1] / "include")


def require(php, version=(), server=None):
    """Skips the test unless `php` is that new and has that server ("fpm", "apache_module")."""
    if php.version < version:
        pytest.skip("needs PHP {}.{}".format(*version))
    if server and not getattr(php, server):
        pytest.skip(f"this build of {php} has no {server}")
