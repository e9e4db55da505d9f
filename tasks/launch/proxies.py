"""Keeps connections within this machine away from a company's proxy."""

import os

from seqtab.errors import InputError

_LOOPBACK = ("127.0.0.1", "localhost")


def has_proxy() -> bool:
    """Tell whether a variable such as HTTP_PROXY or all_proxy is set."""
    names = (name.lower() for name, value in os.environ.items() if value)
    return any(name.endswith("_proxy") and name != "no_proxy" for name in names)


def bypass_proxy_on_loopback() -> None:
    """Add this machine to NO_PROXY, which HTTP clients, websockets and child processes all read."""
    if not has_proxy():
        return  # on macOS, any such variable would hide the system's own settings
    lower, upper = os.environ.get("no_proxy"), os.environ.get("NO_PROXY")
    # Libraries disagree about which spelling they read first.
    for name, listed in (("no_proxy", lower or upper), ("NO_PROXY", upper or lower)):
        hosts = listed.split(",") if listed else []
        if hosts != ["*"]:  # that means every host, but only while it stands alone
            hosts += [host for host in _LOOPBACK if host not in hosts]
        os.environ[name] = ",".join(hosts)


def check_proxy_settings() -> None:
    """Refuse variables with which no HTTP client can be made, not even one for this machine."""
    import httpx

    try:
        httpx.Client(verify=False).close()  # it sends nothing, so it needs no certificates
    except (ValueError, httpx.InvalidURL):
        raise InputError(
            "One of HTTP_PROXY, HTTPS_PROXY, ALL_PROXY and NO_PROXY, in upper or lower case, "
            "cannot be read. A proxy's address starts with http://, https:// or socks5://, and "
            "NO_PROXY lists hosts with commas between them."
        ) from None
