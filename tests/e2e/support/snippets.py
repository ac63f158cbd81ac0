# SPDX-License-Identifier: MIT
"""The web-server snippets in packaging/, edited as their comments tell an operator to."""
import re

from . import ROOT

TRUSTED = "127.0.0.1/32"


def edited(name, pool, debug_pool, collector_url, token, trusted):
    text = (ROOT / "packaging" / name).read_text()
    for example, value in {"/run/php/php8.2-fpm.sock": pool, "/run/php/debug.sock": debug_pool,
                           "https://flashlamp.example.org": collector_url, "CHANGE-THIS-TOKEN": token,
                           "192.0.2.0/24": trusted}.items():
        text = text.replace(example, str(value))
    return text


def nginx_with_snippets(pool, debug_pool, collector_url, token, trusted=TRUSTED):
    """Options for an Nginx that is given no FastCGI server of its own."""
    return {"http": edited("nginx/flashlamp.conf", pool, debug_pool, collector_url, token, trusted),
            "server": f"""location ~ \\.php$ {{
                              include /etc/nginx/fastcgi.conf;
                              include "{ROOT}/packaging/nginx/flashlamp-php.conf";
                          }}"""}


def apache_with_snippet(pool, debug_pool, collector_url, token, trusted=TRUSTED):
    """Options for an Apache. With no `pool`, mod_php runs the scripts."""
    config = edited("apache/flashlamp.conf", pool, debug_pool, collector_url, token, trusted)
    if not pool:
        return {"modules": ("headers", "unique_id"), "config": config}
    return {"modules": ("headers", "unique_id", "proxy", "proxy_fcgi"), "config": f"""{config}
        <FilesMatch "\\.php$">
            SetHandler "proxy:unix:{pool}|fcgi://localhost"
        </FilesMatch>"""}


def caddy_with_snippet(lab, collector_url, token, trusted=TRUSTED):
    """Options for a FrankenPhp."""
    path = lab.folder("caddy") / "flashlamp.caddy"
    path.write_text(edited("caddy/flashlamp.caddy", None, None, collector_url, token, trusted))
    advice = re.findall(r"^#\s+(php_ini .*)", path.read_text(), re.MULTILINE)
    return {"site": f"import {path}", "options": "\n".join(advice)}
