# SPDX-License-Identifier: MIT
"""The headers of proxies and tracing systems: a value of each, and the ID in it."""

TRACING_HEADERS = {
    "traceparent": ("00-0af7651916cd43dd8448eb211c8031aa-b7ad6b7169203331-01",
                    "0af7651916cd43dd8448eb211c8031aa"),
    "X-Correlation-ID": ("order:17", "order:17"),
    "X-B3-TraceId": ("a1b2c3d4e5f60718", "a1b2c3d4e5f60718"),
    "b3": ("5ce1f0e2aa3d4b6c9e0718293a4b5c6d-1122334455667788-1", "5ce1f0e2aa3d4b6c9e0718293a4b5c6d"),
    "X-Amzn-Trace-Id": ("Self=1-6b000001-0123456789abcdef01234567;"
                        "Root=1-6b000000-fedcba9876543210fedcba98;Sampled=1",
                        "1-6b000000-fedcba9876543210fedcba98"),
    "X-Cloud-Trace-Context": ("7d3e5f60718293a4b5c6d7e8f9012345/42;o=1", "7d3e5f60718293a4b5c6d7e8f9012345"),
    "CF-Ray": ("8f1e2d3c4b5a6978-AMS", "8f1e2d3c4b5a6978-AMS"),
}
