"""The dashboard: pages drawn on the server, with one stylesheet and one small script."""
