# A project of its own, for scripts/cross: the parts that go into a job, and the recorder's tests.
cmake_minimum_required(VERSION 3.22)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
project(uctrace_aarch64 VERSION 0 LANGUAGES C CXX)

cmake_path(SET root NORMALIZE ${PROJECT_SOURCE_DIR}/../..)
include(${root}/cmake/compiler.cmake)
include(${root}/cmake/cuda.cmake)
include_directories(${root})
find_package(Threads REQUIRED)

add_compile_options(-O1)
foreach(folder model recorder agent)
  add_subdirectory(${root}/${folder} ${folder})
endforeach()
add_executable(print_job ${root}/tests/recorder/print_job.cc)
target_link_libraries(print_job PRIVATE uctrace_writer)
add_library(numbered_writer STATIC ${root}/tests/recorder/numbered_writer.cc)

set(gtest /usr/src/googletest/googletest)
set(gmock /usr/src/googletest/googlemock)
set(support command.cc files.cc isolated_test.cc mpi.cc product.cc sample_rank.cc segment_builder.cc)
list(TRANSFORM support PREPEND ${root}/tests/support/)
file(GLOB tests CONFIGURE_DEPENDS ${root}/tests/recorder/*_test.cc)
add_executable(recorder_test ${tests} ${support} ${gtest}/src/gtest-all.cc
                             ${gmock}/src/gmock-all.cc ${gtest}/src/gtest_main.cc)
target_include_directories(recorder_test SYSTEM PRIVATE ${gtest} ${gtest}/include ${gmock}
                                                        ${gmock}/include)
target_compile_definitions(recorder_test PRIVATE UCTRACE_SOURCE_DIR="${root}"
                                                 UCTRACE_BINARY_DIR="${PROJECT_BINARY_DIR}")
# The linker drops the one helper that needs store/, which these tests do not call.
target_compile_options(recorder_test PRIVATE -O0 -ffunction-sections)
target_link_options(recorder_test PRIVATE LINKER:--gc-sections)
target_link_libraries(recorder_test PRIVATE numbered_writer uctrace_reader)

# MPI's launchers start this one, and the kernel may not know how to.
file(CONFIGURE OUTPUT print_job.sh CONTENT "#!/bin/sh\nexec qemu-aarch64 '@PROJECT_BINARY_DIR@/bin/print_job'\n" @ONLY)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
file(COPY_FILE ${PROJECT_BINARY_DIR}/print_job.sh ${PROJECT_BINARY_DIR}/tests/bin/print_job)
file(CHMOD ${PROJECT_BINARY_DIR}/tests/bin/print_job PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
