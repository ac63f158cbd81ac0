# SPDX-License-Identifier: MIT
"""packaging/nginx and packaging/apache on the real servers, from the request to the page behind its link."""
import re
from types import SimpleNamespace

import pytest

from support.flashlamp import Agent, Collector
from support.ids import TRACING_HEADERS
from support.php import Fpm
from support.servers import Apache, Nginx
from support.snippets import apache_with_snippet, nginx_with_snippets

TOKEN = "0123456789abcdef"
# What the WikimediaDebug extension sends.
DEBUG = {"X-Wikimedia-Debug": "backend=k8s-mwdebug; excimer; log"}
ELSEWHERE = "127.0.0.99/32"

SCRIPT = """<?php
function work() { for ($i = 0; $i < 5000000; $i++); }
work();
header('X-Request-Id: the-applications-own');
http_response_code((int)($_GET['status'] ?? 200));
echo json_encode(['pool' => getenv('POOL'), 'id' => $_SERVER['HTTP_X_REQUEST_ID'],
                  'debug' => $_SERVER['HTTP_X_WIKIMEDIA_DEBUG'] ?? null]);
"""


@pytest.fixture(scope="module")
def site(module_lab):
    module_lab.write("index.php", SCRIPT)
    fpm = Fpm(module_lab, pool={"env[POOL]": "www"}, pools={"debug": {"env[POOL]": "debug"}})
    collector = Collector(module_lab)
    token = module_lab.write("token", TOKEN)
    token.chmod(0o600)
    Agent(module_lab, "--debug-header", "X-Wikimedia-Debug", collector=collector,
          config=f"[debug]\ntoken_file = {token}\n")
    return SimpleNamespace(root=module_lab.dir, fpm=fpm, collector=collector)


@pytest.fixture(params=["nginx", "apache-fpm", "apache-mod_php"])
def serve(request, lab, site):
    def start(**options):
        pool = None if request.param == "apache-mod_php" else site.fpm.address
        values = (pool, site.fpm.addresses["debug"], site.collector.url, TOKEN)
        if request.param == "nginx":
            return Nginx(lab, site.root, **nginx_with_snippets(*values, **options))
        return Apache(lab, site.root, **apache_with_snippet(*values, **options))

    start.has_pools = request.param != "apache-mod_php"
    start.as_a_browser_sees = str
    return start


def test_every_response_carries_the_id_that_php_saw(serve):
    server = serve()
    ids = set()
    for path, given in [("/index.php", None), ("/index.php?status=503", None), ("/index.php", "<a>/../b c"),
                        ("/index.php", "a/../b")]:
        response = server.request(path, {"X-Request-Id": given} if given else {})
        assert response.headers.get_all("x-request-id") == [response.json()["id"]]
        assert re.fullmatch(r"[\w@-]{20,}", response.json()["id"])
        assert response.json()["debug"] is None and response.json()["pool"] != "debug"
        assert "excimer-ui-link" not in response.headers and "Vary" not in response.headers
        ids.add(response.json()["id"])
    assert len(ids) == 4
    assert server.request("/index.php", {"X-Request-Id": "edge-1"}).headers["x-request-id"] == "edge-1"


def test_an_id_from_upstream_is_kept_and_found(serve, site):
    server = serve()
    cases = [({name: value}, wanted) for name, (value, wanted) in TRACING_HEADERS.items()]
    cases += [({"X-Request-Id": one}, one) for one in ("urn:uuid:1", "YWJj+Z/w==", "x" * 300)]
    everything = {name: value for name, (value, _) in TRACING_HEADERS.items()}
    cases += [(everything, TRACING_HEADERS["traceparent"][1])]
    for headers, wanted in cases:
        response = server.request("/index.php", {**headers, **DEBUG})
        assert response.headers["x-request-id"] == response.json()["id"] == wanted
        link = response.headers["excimer-ui-link"].removeprefix(site.collector.url)
        assert site.collector.request(link).status == 200
    for _, wanted in cases:
        assert site.collector.wait_for_execution(wanted)["request_id"] == wanted[:256]


def test_a_trusted_clients_link_leads_to_its_debug_profile(serve, site):
    response = serve().request("/index.php", DEBUG)
    request_id = response.headers["x-request-id"]
    assert {"x-request-id", "excimer-ui-link"} <= set(map(serve.as_a_browser_sees, response.headers))
    assert response.headers["excimer-ui-link"] == f"{site.collector.url}/request/{request_id}"
    assert (response.json()["pool"] == "debug") == serve.has_pools

    assert "debug" in site.collector.wait_for_execution(request_id)["flags"]
    assert site.collector.profile(request_id=request_id).share("work") > 0.5
    assert site.collector.request(f"/request/{request_id}").status == 200


def test_attributes_are_matched_whole(serve):
    response = serve().request("/index.php", {"X-Wikimedia-Debug": "nobackend=1; excimers"})
    assert response.json()["pool"] != "debug" and "excimer-ui-link" not in response.headers


def test_other_clients_get_no_token_pool_link_or_debug_profile(serve, site):
    response = serve(trusted=ELSEWHERE).request("/index.php", DEBUG)
    assert response.json()["debug"] == DEBUG["X-Wikimedia-Debug"]
    assert response.json()["pool"] != "debug" and "excimer-ui-link" not in response.headers
    assert "debug" not in site.collector.wait_for_execution(response.headers["x-request-id"])["flags"]
