"""`pipeline mcp`: read-only tools over a folder of captions, for an AI assistant."""
