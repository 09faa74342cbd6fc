# stable-diffusion.cpp, a peer of the benchmark. pip compiles it for this CPU, which takes minutes.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13
  - gxx=15
  - pip
  - pip:
      - stable-diffusion-cpp-python==0.4.7
