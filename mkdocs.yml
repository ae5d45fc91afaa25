site_name: mimolearn
site_description: Symbol detection and positioning for massive MIMO built from cheap hardware
use_directory_urls: false  # so that pictures have the same paths as in the repository
hooks: [docs/tools/hooks.py]
watch: [README.md, CHANGELOG.md, examples, src]
extra_css: [tools/style.css]
exclude_docs: |
  *.py
  *.dot
  __pycache__/
not_in_nav: |
  /reference/
  /examples/
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]

markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # as GitHub's

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [griffe_inherited_docstrings]
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warn_missing_types: false}
            heading_level: 1
            show_root_heading: true
            show_root_full_path: false
            separate_signature: true
            line_length: 80
            merge_init_into_class: true
            inherited_members: true
            members_order: source
            show_bases: false
            show_source: false
            filters: ["!^_", "!^(from_saved|to_saved|has_state)$"]

nav:
  - Home: index.md
  - Tutorials:
      - tutorials/recording.md
      - tutorials/figure.md
      - tutorials/survey.md
  - Basics:
      - conventions.md
      - saved-models.md
      - output-files.md
      - embedding.md
  - Detecting:
      - Captures: captures.md
      - Pulses and echoes: pulses.md
      - ofdm.md
      - nr.md
      - hardware-aware.md
      - receivers.md
  - Simulating:
      - sweeps.md
      - scenarios.md
      - hardware.md
      - ofdm-uplink.md
  - Locating:
      - surveys.md
      - survey-files.md
      - localizer.md
      - tracking.md
      - Other estimators: positioning.md
  - Methods:
      - methods/hardware-aware.md
      - methods/tracking-receiver.md
      - methods/ofdm.md
      - methods/sampling.md
      - methods/localizer.md
      - methods/radio-map.md
      - methods/tracker.md
  - Results:
      - accuracy.md
      - speed.md
      - The two papers: papers.md
      - data.md
  - Reference:
      - api.md
      - Adding a part: extending.md
      - architecture.md
      - changelog.md
