# What `./run install` needs besides the compiler.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13
  - patchelf>=0.19
