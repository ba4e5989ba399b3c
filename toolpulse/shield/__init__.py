"""Applies a rule to one answer of a broken tool: repairs it, blocks it or lets it through.

The monitor derives each tool's rule and publishes them all as a `book`. Capture holds an answer only if a
rule names its tool, and changes it only if it shows one of the rule's `symptoms`. A repair is a list of
`steps`, after which the answer must fit the tool's usual `shape`. On any doubt the original goes through.

Standard library only, since it runs inside agents too.
"""
