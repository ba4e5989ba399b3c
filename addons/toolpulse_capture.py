"""ToolPulse's capture for a stock mitmdump, in a Python environment that has ToolPulse installed.

mitmdump -q -s addons/toolpulse_capture.py --set toolpulse_data_dir=DIR
toolpulse monitor --data-dir DIR
"""

from toolpulse.capture.proxy.stock import ToolPulse

addons = [ToolPulse()]
