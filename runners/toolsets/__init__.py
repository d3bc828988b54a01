"""Tools that reach beyond a coder's container: MCP servers, a live Odoo, a browser and devices."""
