from darwin_site.mcp.tools import Tool, ToolEffect
from mutations.api.routes import ROUTES, WRITES


def tools() -> list[Tool]:
    return [
        *(Tool(reader.__name__, reader) for reader in ROUTES.values()),
        *(Tool(writer.__name__, writer, ToolEffect.ADDS) for writer in WRITES.values()),
    ]
