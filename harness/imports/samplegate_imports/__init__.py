"""Where Python finds modules, worked out with its own parser and finders."""
