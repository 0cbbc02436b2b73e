"""Define the form's fields, and convert submitted text to API requests."""
