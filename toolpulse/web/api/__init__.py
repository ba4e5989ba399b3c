"""The JSON API, and the gathering of data that it shares with the pages."""
