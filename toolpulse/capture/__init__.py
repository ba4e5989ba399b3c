"""The ways in. Each appends records to the spool and parses nothing."""
