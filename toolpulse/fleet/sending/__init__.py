"""From a machine's spool to the partitions' streams."""
