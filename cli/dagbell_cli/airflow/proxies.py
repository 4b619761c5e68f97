"""Sends each request through the proxy that HTTPS_PROXY, HTTP_PROXY and NO_PROXY choose for it."""

from typing import Any
from urllib.parse import unquote

import urllib3
from botocore.utils import get_environ_proxies
from urllib3.exceptions import LocationValueError
from urllib3.util import parse_url

from dagbell.airflow.transport import pool_options
from dagbell.core.errors import ConfigError


class ProxyAwarePool:
    """It chooses for each URL, because MWAA names its web server only during the login."""

    def __init__(self, ca_file: str | None) -> None:
        self._options = pool_options(ca_file)
        self._pools: dict[str | None, urllib3.PoolManager] = {}

    def urlopen(self, method: str, url: str, **options: Any) -> urllib3.BaseHTTPResponse:  # noqa: ANN401
        host = parse_url(url).netloc
        if host not in self._pools:
            self._pools[host] = self._pool_for(url)
        return self._pools[host].urlopen(method, url, **options)

    def _pool_for(self, url: str) -> urllib3.PoolManager:
        scheme = url.partition(":")[0]
        address = get_environ_proxies(url).get(scheme)
        if not address:
            return urllib3.PoolManager(**self._options)
        try:
            proxy = parse_url(address if "://" in address else f"http://{address}")
            login = proxy.auth and unquote(proxy.auth)
            headers = urllib3.make_headers(proxy_basic_auth=login)
            return urllib3.ProxyManager(proxy.url, proxy_headers=headers, **self._options)
        except (LocationValueError, UnicodeError):  # Their text can quote the proxy's password.
            raise ConfigError(
                f"{scheme.upper()}_PROXY must be an HTTP proxy's URL, such as http://proxy:3128."
            ) from None
