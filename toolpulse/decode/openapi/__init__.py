"""OpenAPI 3.0 and 3.1 files, whose operations name a host's tools and are their contracts."""
