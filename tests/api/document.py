"""The OpenAPI document, built once for all the tests that read it."""

from draftwise.api.app import create_app

DOCUMENT = create_app().openapi()
