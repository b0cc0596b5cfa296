site_name: ifnoise_jax
theme:
  name: readthedocs
  highlightjs: false
nav:
  - index.md
  - The library:
      - own-loop.md
      - library.md
      - methods.md
      - named-data.md
      - scaling.md
  - The audit:
      - own-data.md
      - review.md
      - true-rates.md
      - fine-tuning.md
      - own-models.md
      - tags-and-tokens.md
      - ratings-and-pairs.md
      - tools.md
      - files.md
      - how-auto-chooses.md
  - Results:
      - results.md
      - papers.md
      - real-labels.md
      - cleanlab.md
      - performance.md
  - Reference:
      - reference.md
      - reference-core.md
      - reference-testing.md
      - architecture.md
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_source: false
            show_root_toc_entry: false
            separate_signature: true
            docstring_section_style: list
