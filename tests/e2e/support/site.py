# SPDX-License-Identifier: MIT
"""A FastCGI server, an agent and a collector, and what the collector says of a request."""
import itertools

from .flashlamp import Agent, Collector
from .php import DEBIAN_PHP, Cgi, Fpm


class Site:
    def __init__(self, lab, *flags, workers=1, time_limit=30, php=DEBIAN_PHP, extensions=(), **options):
        server = Fpm if php.fpm else Cgi
        self.fpm = server(lab, php, workers=workers, opcache=True, extensions=extensions,
                          ini={"max_execution_time": time_limit, "display_errors": 0})
        self.collector = Collector(lab)
        self.agent = Agent(lab, *flags, collector=self.collector, **options)

    def request(self, path, request_id, debug=None, **options):
        return self.fpm.request(path, headers={"X-Request-Id": request_id, **(debug or {})}, **options)

    def executions(self, request_id):
        response = self.collector.get("/api/v1/executions", request_id=request_id)
        return response.json()["executions"] if response.status == 200 else []

    def record(self, request_id):
        """Once all of it has arrived."""
        return self.collector.wait_for_execution(request_id)

    def records(self, endpoint, **labels):
        response = self.collector.get("/api/v1/requests", endpoint=endpoint, limit=1000, **labels)
        return response.json()["requests"]

    def timeline(self, request_id):
        """(names from the root, nanoseconds), in time order."""
        file = self.collector.get("/api/v1/execution-timeline", request_id=request_id).json()
        names, profile = [frame["name"] for frame in file["shared"]["frames"]], file["profiles"][0]
        return [([names[i] for i in stack], weight)
                for stack, weight in zip(profile["samples"], profile["weights"])]

    def steps(self, request_id):
        """The work_NAME functions of its timeline, in order."""
        names = (name for stack, _ in self.timeline(request_id) for name in stack if name.startswith("work_"))
        return [name.removeprefix("work_") for name, _ in itertools.groupby(names)]
