"""Queries on a folder of captions, with typed results. The HTTP API and the MCP tools share them."""
