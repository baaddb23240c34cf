name: gpuferry
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Compilers and build
  - cuda-version=13.0
  - cuda-nvcc=13.0
  - cuda-cudart-dev=13.0
  - cuda-cudart-static=13.0
  - cuda-nvtx-dev=13.0
  - libcurand-dev=10.4
  - gxx=14
  - sysroot_linux-64=2.28
  - cmake>=3.28,<5
  - ninja>=1.11
  - ccache>=4
  # Libraries
  - catch2=3.16
  - cli11=2
  - dlpack=1
  - fast_float=8
  - fmt=12
  - libhwy=1.4
  - libjpeg-turbo=3
  - libparquet=25
  - libpng=1.6
  - nlohmann_json=3
  - zlib=1
  - zstd=1.5
  # Vulkan, with a driver that runs on the CPU for its tests
  - libvulkan-headers=1.4
  - libvulkan-loader=1.4
  - vulkan-validation-layers=1.4
  - mesa-lavapipe
  - glslang
  # Python package and its tests
  - python=3.12
  - nanobind=2.12
  - scikit-build-core>=0.11
  - numpy=2
  - pip
  - pytest>=9
  - scikit-learn=1
  - ml_dtypes
  - matplotlib-base=3
  - pyarrow-core=25
  - pandas=3
  - polars=1
  - safetensors
  - distributed>=2025.1
  - libarrow-dataset=25  # for Dask dataframes
  # Lint
  - clang-22  # the built-in headers that clang-tidy needs
  - snappy=1  # what a fuzzer compares the kernel with
  - compiler-rt=22  # libFuzzer
  - clang-tools=22
  - clang-format=22
  - mypy=1
  - ruff
