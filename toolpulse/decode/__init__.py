"""Turns spool records and recorded files into calls.

`decoder.Decoder` hands each record to the decoder of its kind. `http` offers each exchange to the
protocols in turn, and plain REST takes what is left. `interfaces` says what a new decoder or protocol must
do, and `registry` lists them. `files` reads recordings, through the same protocols.
`content` turns bytes into values, `naming` names the tools, and `duplicates` counts each call once.
"""
