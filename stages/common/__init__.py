"""Code that the stages share with each other and with the `erc` commands."""
