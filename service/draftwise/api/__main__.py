"""Print the OpenAPI document: `python -m draftwise.api > openapi/openapi.json`."""

import json

from draftwise.api.app import create_app

if __name__ == "__main__":
    print(json.dumps(create_app().openapi(), indent=2))
