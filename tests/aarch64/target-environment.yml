# The Arm libraries that scripts/aarch64.sh links with.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - libhwy
  - fmt
