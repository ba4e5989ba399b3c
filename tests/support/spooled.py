"""Reads back what this process has spooled, as the monitor would."""

from toolpulse.calls import Call
from toolpulse.capture.local import spool_writer
from toolpulse.config import Settings
from toolpulse.decode.decoder import Decoder
from toolpulse.spool.reader import SpoolReader


class Spooled:
    def __init__(self, data_dir):
        self.settings = Settings(data_dir=data_dir)

    def _reader(self):
        assert spool_writer(self.settings.data_dir).flush(30)
        return SpoolReader(self.settings.data_dir / "spool", {}, self.settings.spool)

    def records(self):
        return self._reader().read(2**30)

    def losses(self):
        reader = self._reader()
        reader.read(2**30)
        return reader.take_losses()

    def decoded(self):
        decoder = Decoder(self.settings)
        decoded = decoder.decode(self.records())
        assert not decoder.take_counts()["dropped", "bad_record"]
        return decoded

    def calls(self):
        return [item for item in self.decoded() if isinstance(item, Call)]

    def call(self):
        [call] = self.calls()
        return call
