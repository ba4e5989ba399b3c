"""Moves a spool to a monitor on another machine. Standard library only, since it runs inside agents too.

A record's place is its segment and the offset of its end. The `shipper` sends each writer's records in order,
and deletes them once they are acknowledged. The monitor's `inbox` remembers each writer's last place and
passes over anything up to there, so a sender may send again whatever it is unsure of.
"""
