"""A token for aiohttp. As a plain header it would clash with any login that ~/.netrc has for the host."""

from aiohttp import ClientHandlerType, ClientMiddlewareType, ClientRequest, ClientResponse


def authorized(header: str) -> ClientMiddlewareType:
    """Only the site that is asked first gets the token, and no other that it redirects to."""
    site = None

    async def signed(request: ClientRequest, send: ClientHandlerType) -> ClientResponse:
        nonlocal site
        site = site or request.url.origin()
        if request.url.origin() == site:
            request.headers["Authorization"] = header
        return await send(request)

    return signed
