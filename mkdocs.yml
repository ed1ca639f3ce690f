site_name: Mercer
site_description: Exact, fast kernel machines and classical pattern recognition
theme: readthedocs
use_directory_urls: false
extra_css: [style.css]
hooks: [docs/run_examples.py]
exclude_docs: |
  *.py
  __pycache__/

nav:
  - Choosing a method: index.md
  - Worked examples:
      - Overview: examples/index.md
      - examples/margins.md
      - examples/tuning-an-svm.md
      - examples/svm-as-a-qp.md
      - examples/your-own-kernel.md
      - examples/eigenfaces.md
      - examples/digits.md
      - examples/deblurring.md
      - examples/correlation-filters.md
      - examples/grouped-study.md
      - examples/spreadsheet-to-onnx.md
      - examples/a-million-rows.md
  - Methods:
      - svm.md
      - kernels.md
      - kernel-ridge.md
      - search.md
      - loops.md
      - subspaces.md
      - least-squares.md
      - clustering.md
      - filters.md
      - bayes.md
      - metrics.md
      - qp.md
  - Files, commands and pictures:
      - command-line.md
      - tuning.md
      - estimates.md
      - files.md
      - tables.md
      - model-format.md
      - deploying.md
      - plots.md
  - In depth:
      - scaling.md
      - exactness.md
      - checks.md
      - differences.md
      - architecture.md
      - benchmarks.md
      - api.md

markdown_extensions:
  - fenced_code
  - tables

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: { warnings: false }
            show_root_heading: true
            show_source: false
            show_bases: false
            separate_signature: false
            inherited_members: true
            filters: ["!^_"]
