# What building and running Sfumato needs. ./run makes this environment on first use.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx=15.3
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - pkg-config=0.29
  - onednn=3.13.4=threadpool_*  # The build that runs on its caller's threads.
  - tbb-devel=2023
  - libhwy=1.4
  - libvips=8.18
  - glib  # This and the next two: the headers and pkg-config files that libvips' refer to.
  - expat
  - zlib
  - openssl
  - icu=78
  - libcurl=8
  - cli11=2.7
  - nlohmann_json=3.12
  - fmt=12
  - lmdb=0.9
  - cpp-httplib=0.43
  - openmpi=5
  - gtest=1.17
