site_name: polars_fe
site_description: Feature engineering for polars
use_directory_urls: false # so that the pages also open from a folder; search needs `mkdocs serve`
hooks: [docs/theme/hooks.py]
exclude_docs: |
  *.py
  __pycache__/
watch: [README.md, README.zh.md, notebooks]

# The site loads nothing from the internet. Web fonts would, and so would `repo_url`.
theme:
  name: material
  font: false
  icon:
    logo: material/chart-bar
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.tabs, search.highlight]
  palette:
    primary: blue grey
    accent: blue
extra_css: [theme/extra.css]

plugins:
  - search:
      separator: '[\s\-_.,()=]+' # so that "chimerge" finds bin_chimerge

markdown_extensions:
  - tables
  - pymdownx.highlight:
      pygments_lang_class: true
  - pymdownx.superfences
  - toc:
      permalink: true

# A strict build fails on each of these.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home:
      - polars_fe: index.md
      - 中文 (Chinese): README.zh.md
  - Start:
      - start.md
      - automatic.md
      - pipelines.md
      - labels.md
      - migrating.md
  - Guides:
      - Prepare the data:
          - cleaning.md
          - parsing.md
          - imputation.md
          - outliers.md
      - Make features:
          - binning.md
          - encoding.md
          - text.md
          - scaling.md
          - construction.md
          - windows.md
          - other-tables.md
      - Choose features:
          - scores.md
          - selection.md
          - reduction.md
      - Build a model:
          - scorecards.md
          - segments.md
          - scikit-learn.md
          - charts.md
      - Go to production:
          - saved-format.md
          - new-data.md
          - command.md
          - serving.md
          - large-data.md
          - dask.md
  - Notebooks: [] # every notebooks/*.ipynb, added by the hooks
  - Example scripts: [] # every examples/*.py, likewise
  - Reference: reference.md
  - Project:
      - performance.md
      - benchmarks/README.md
      - architecture.md
      - CHANGELOG.md
      - Licence: LICENSE.md
