"""The `toolpulse` command. Modules import heavy packages inside their commands, so `--help` is quick."""
