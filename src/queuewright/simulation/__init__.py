"""Between tables and the engine: a history and a cluster go in, a schedule comes out."""
