if(UCTRACE_CONDA)
  return()  # It is measured against Debian's LTTng.
endif()

find_package(benchmark REQUIRED)
pkg_check_modules(LTTNG_UST REQUIRED IMPORTED_TARGET lttng-ust)

add_executable(record_bench record_bench.cc tracepoint.c)
target_link_libraries(record_bench PRIVATE uctrace_writer benchmark::benchmark PkgConfig::LTTNG_UST)
add_executable(spawn spawn.c)
add_executable(annotate annotate.c)
uctrace_mpi_program(calls calls.c -O2)
uctrace_mpi_program(prints prints.c -O2)

add_custom_target(agent_benchmarks)
add_dependencies(agent_benchmarks product annotate calls prints record_bench spawn)
