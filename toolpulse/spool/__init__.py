"""The write-ahead log between capture and the monitor. Writing needs only the standard library."""
