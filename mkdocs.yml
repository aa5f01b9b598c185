site_name: ppseg_repro API reference
docs_dir: docs/api
strict: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            members_order: source
            merge_init_into_class: true
nav:
  - index.md
  - scoring.md
  - models.md
  - data.md
