"""Draftwise: which drafter, which draft length, and how much faster.

The supported interfaces are the HTTP API, the `draftwise` command and the names in
`draftwise.client.__all__`. Every other module is internal.
"""
