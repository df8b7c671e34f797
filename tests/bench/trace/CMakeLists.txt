uctrace_mpi_program(paced paced.c -O2)
add_executable(read_history read_history.cc)
target_link_libraries(read_history PRIVATE uctrace_store)

add_custom_target(trace_benchmarks)
add_dependencies(trace_benchmarks product paced read_history)
