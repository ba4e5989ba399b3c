"""Every file format. The first to recognise a file reads it, and the call log takes any other JSON."""

from typing import Final

from toolpulse.decode.files.call_log import CallLog
from toolpulse.decode.files.har import Har
from toolpulse.decode.files.interfaces import FileFormat
from toolpulse.decode.files.mitm import MitmproxyDump
from toolpulse.decode.transcripts.calls import Transcripts

FORMATS: Final[tuple[FileFormat, ...]] = (
    Har(),
    MitmproxyDump(),
    Transcripts(),
    CallLog(),
)
