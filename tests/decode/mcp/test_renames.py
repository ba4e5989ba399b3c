from toolpulse.decode.mcp.definitions import define
from toolpulse.decode.mcp.renames import renames


def listing(**tools):
    return {
        name: define({"description": text, "inputSchema": {"properties": {each: {} for each in arguments}}})
        for name, (text, *arguments) in tools.items()
    }


def test_a_tool_is_paired_with_the_new_one_like_it_and_with_no_other():
    old = listing(
        multiply=("Multiplies two numbers", "x", "y"),
        tideTable=("Lists the tides", "port"),
        send_mail=("Sends a message", "to", "body"),
    )
    new = listing(
        product=("Gives the product of two numbers", "x", "y"),
        tide_table=("High and low water for a day", "harbour", "day"),
        weather=("Forecasts the wind", "port"),
    )
    assert renames(old, new) == {"multiply": "product", "tideTable": "tide_table"}
