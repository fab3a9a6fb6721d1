site_name: warpkiln
site_description: Compile, cache, audit and launch CUDA and HIP kernels from Python
site_dir: build/site
use_directory_urls: false # So that the site also opens straight from the disk.
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Overview: index.md
  - install.md
  - tutorial.md
  - Running kernels: [kernels.md, files.md, streams.md, frameworks.md, tuning.md, bundles.md, cache.md]
  - Checking kernels: [emulator.md, simulator.md, profiler.md, audit.md]
  - Algorithms: [algorithms.md, operators.md, sorting.md]
  - Hardware: [targets.md, amd.md]
  - Reference: [reference.md, cli.md, performance.md, CHANGELOG.md]
  - Contributing: [development.md, architecture.md]

not_in_nav: /source/
exclude_docs: /site/
hooks: [docs/site/pages.py]
watch: [README.md, CHANGELOG.md, src]

theme:
  name: material
  font: false # Nothing is fetched from another host.
  features: [navigation.sections, content.code.copy]

markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/site/signatures.py]
            allow_inspection: false
            docstring_style: null
            # Of the members that have a docstring, these are the ones that are not public.
            filters: ["!^_", "!^(lay_out|role_of|recorded_handle)$"]
            inherited_members: true
            members_order: source
            show_attribute_values: false
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_symbol_type_heading: true
            show_bases: false
            show_source: false
            separate_signature: true
            show_signature_annotations: true
            line_length: 90
