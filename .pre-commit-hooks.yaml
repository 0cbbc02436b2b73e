- id: draftwise-check
  name: draftwise check
  description: Check the speculative decoding of the deployments in draftwise.yaml.
  entry: draftwise check
  language: python
  # The inventory lists the files, and a change to any of them, or a deletion, can fail it.
  pass_filenames: false
  always_run: true
