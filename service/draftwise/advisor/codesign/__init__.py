"""POST /codesign."""
