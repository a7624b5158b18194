"""One module per DVC stage. Its `main` reads the params, calls the library and writes the outputs."""
