# SPDX-License-Identifier: MIT
"""`make demo`: `make run` on a private MediaWiki under light load, all of which is gone after Ctrl-C."""
import itertools
import os
import secrets
import signal
import sys
import time

from support import ROOT
from support.lab import Lab
from support.mediawiki import MAIN_PAGE, PAGES, MediaWiki
from support.snippets import nginx_with_snippets

DEBUG = {"X-Wikimedia-Debug": "excimer"}
PAUSE_S = 0.2
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def demo(lab):
    print("Installing a private MediaWiki...", flush=True)
    wiki = MediaWiki(lab)
    fpm = wiki.fpm(workers=4)

    # Only our own PHP is profiled, so that no other on the host starts to honour the debug header.
    run = lab.start([ROOT / "scripts/run", "-p", fpm.pid, "--debug-header", "X-Wikimedia-Debug",
                     "--flush-interval", 2, "--label", "service=wiki"],
                    env={"STATE": str(lab.folder("state")), "LISTEN": os.environ.get("LISTEN", "")})
    collector_url = run.wait_for_output(r"Flashlamp is at (\S+)/\n")[1]
    nginx = wiki.nginx(None, **nginx_with_snippets(fpm.address, fpm.address, collector_url,
                                                   secrets.token_hex(16)))
    for page in PAGES:
        nginx.request(page)
    link = nginx.request(MAIN_PAGE, DEBUG).headers["excimer-ui-link"]

    print(f"""
  The wiki         {nginx.url}{MAIN_PAGE}
  Flame graphs     {collector_url}/
  One request      {link}

Profile a request of your own:

  build/flashlamp request --collector {collector_url} {nginx.url}/wiki/Special:Version

Ctrl-C stops the demo and removes it.""", flush=True)

    for count, page in enumerate(itertools.cycle(PAGES), 1):
        if not run.running():
            sys.exit(run.stderr)
        nginx.request(page, DEBUG if count % 101 == 0 else None)
        time.sleep(PAUSE_S)


def leave(*_):
    # sudo and make pass Ctrl-C on, and a second one must not cut the clean-up short.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    sys.exit()


if __name__ == "__main__":
    if os.geteuid() != 0:
        sys.exit("The agent needs root: run 'sudo make demo'.")
    for number in STOP_SIGNALS:
        signal.signal(number, leave)
    with Lab() as lab:
        try:
            demo(lab)
        except RuntimeError as error:
            sys.exit(str(error))
