site_name: leastwise
site_description: Linear regression with R's formulas and R's answers
theme:
  name: material
  font: false
  palette: { primary: blue grey }
  features: [content.code.copy, navigation.footer, navigation.sections]
markdown_extensions: [tables, pymdownx.highlight, pymdownx.superfences]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            members_order: source
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
            docstring_section_style: list
            filters: ["!^_"]
validation:
  omitted_files: warn
  anchors: warn
nav:
  - index.md
  - Tutorial:
      - tutorial/1-simple-regression.md
      - tutorial/2-inference.md
      - tutorial/3-multiple-regression.md
      - tutorial/4-diagnostics.md
      - tutorial/5-transformations.md
      - tutorial/6-factors.md
      - tutorial/7-selection.md
      - tutorial/8-a-study.md
      - tutorial/9-logistic-and-counts.md
      - tutorial/10-a-trial.md
  - Manual:
      - choosing.md
      - from-r.md
      - from-statsmodels.md
      - formulas.md
      - diagnostics.md
      - plots.md
      - inference.md
      - standard-errors.md
      - effects.md
      - publishing.md
      - panels.md
      - instruments.md
      - time.md
      - event-studies.md
      - estimators.md
      - glm.md
      - mixed.md
      - robust.md
      - selection.md
      - prediction.md
      - groups.md
      - files.md
      - large-data.md
      - command-line.md
      - api.md
      - accuracy-and-speed.md
      - architecture.md
