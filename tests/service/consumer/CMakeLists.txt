# Someone else's project, which links the installed agent.
cmake_minimum_required(VERSION 3.22)
project(consumer C)

find_package(MPI REQUIRED)
find_package(uctrace 0.1 REQUIRED)

add_executable(gated ../gated.c)
target_compile_options(gated PRIVATE -g)
target_link_libraries(gated PRIVATE MPI::MPI_C uctrace::uctrace)  # The wrong order, on purpose.

add_executable(annotated annotated.c)
target_link_libraries(annotated PRIVATE uctrace::annotations)
