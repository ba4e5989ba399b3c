"""What one answer shows by itself. Standard library only, since the shield must see what the monitor sees."""
