"""The implementations of the `erc` commands. Each is imported only when its command runs."""
