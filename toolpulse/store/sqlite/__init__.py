"""One module for each group of tables in `state.sqlite`."""
