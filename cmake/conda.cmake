# A toolchain file for the environments that scripts/conda-packages lists.
cmake_path(SET conda NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../build/conda)
set(UCTRACE_CONDA ${conda}/build)
set(UCTRACE_AGENT_SYSROOT ${conda}/old-glibc/x86_64-conda-linux-gnu/sysroot)

set(CMAKE_C_COMPILER ${UCTRACE_CONDA}/bin/x86_64-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER ${UCTRACE_CONDA}/bin/x86_64-conda-linux-gnu-g++)
# Abseil's headers must agree with its libraries on NDEBUG.
set(CMAKE_CXX_FLAGS_INIT "-DNDEBUG -Wno-mismatched-new-delete -isystem \"${UCTRACE_CONDA}/include\"")
set(CMAKE_EXE_LINKER_FLAGS_INIT "-pthread \"-L${UCTRACE_CONDA}/lib\" -Wl,--disable-new-dtags")

# Nothing of this machine's may slip in.
set(CMAKE_PREFIX_PATH ${UCTRACE_CONDA} ${conda}/test)
set(CMAKE_IGNORE_PREFIX_PATH / /usr /usr/local)
set(ENV{PKG_CONFIG_LIBDIR} ${UCTRACE_CONDA}/lib/pkgconfig:${UCTRACE_CONDA}/share/pkgconfig)
set(ENV{PKG_CONFIG_PATH} "")

# The shared one would bring libxml2 and ICU, which are larger than all the rest.
set(UCTRACE_ARCHIVE ${UCTRACE_CONDA}/lib/libarchive.a -Wl,--gc-sections -liconv -lz -lzstd -llzma -lbz2 -lcrypto)
