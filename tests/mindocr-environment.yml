# mindocr, as the reference and the peer for ABINet. Only the slow tests and the benchmark install it.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11  # mindocr wants a Pillow and a Shapely that have no wheels for later ones.
  - pip
  - pip:
      - mindocr==0.5.0
      - mindspore==2.7.0  # Later ones lack the transformer layers that it imports.
      - huggingface_hub<1
