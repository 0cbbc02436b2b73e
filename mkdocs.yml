site_name: Draftwise
site_description: Plan speculative decoding without a GPU.
strict: true
theme:
  name: readthedocs
  highlightjs: false

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - index.md
  - Tutorials:
      - tutorials/choose-a-drafter.md
      - tutorials/your-command.md
      - tutorials/repository.md
      - tutorials/alert.md
      - tutorials/trace.md
      - tutorials/fleet.md
      - tutorials/measure.md
      - tutorials/codesign.md
      - tutorials/training.md
      - tutorials/service.md
  - Reference:
      - reference/api.md
      - reference/cli.md
      - reference/inventory.md
      - reference/monitor.md
      - reference/launch.md
      - reference/formats.md
      - reference/models.md
      - reference/operations.md
      - reference/calibration.md
  - Method:
      - method/step.md
      - method/decision.md
      - method/acceptance.md
      - method/memory.md
      - method/traffic.md
      - method/training.md
      - method/accuracy.md
      - method/speed.md
  - Development:
      - contributing.md
  - Appendix:
      - appendix/glossary.md
      - appendix/warnings.md
      - appendix/engines.md
      - appendix/models.md
      - appendix/accuracy.md
      - appendix/kernels.md
      - appendix/expert-parallelism.md
      - appendix/gpu-factors.md
      - appendix/memory.md
      - appendix/training.md
